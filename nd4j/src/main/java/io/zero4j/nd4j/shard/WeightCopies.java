package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Copies of weights that the user has asked for. DL4J's users edit such arrays in place, so a copy
 * is watched until the next update, and written back before its weights are next used.
 */
public final class WeightCopies {
  private static final class Loan {
    final INDArray values;
    long checksum;

    Loan(INDArray values) {
      this.values = values;
      this.checksum = FlatArrays.checksum(values);
    }
  }

  private final Shards shards;
  private final Map<TensorGroup, List<Loan>> open = new HashMap<>();
  private @Nullable INDArray whole;

  /** The blocks that other ranks have no copy of, each with the meetings before it was read. */
  private final Map<TensorGroup, Long> readAlone = new HashMap<>();

  WeightCopies(Shards shards) {
    this.shards = shards;
  }

  /** One block's weights as a vector. */
  public INDArray of(TensorGroup block) {
    shards.requireOpen();
    writeBack(block);
    readAgainIfAlone(block);
    List<Loan> weightCopies = open.get(block);
    return weightCopies != null
        ? weightCopies.getFirst().values
        : lend(block, FlatArrays.allocate(block.elements()));
  }

  /** All blocks' weights, one after another. */
  public INDArray ofAll() {
    if (shards.isClosed()) {
      return copyOfAll();
    }
    shards.requireOpen();
    writeBack();
    if (whole == null) {
      INDArray all = FlatArrays.allocate(elements());
      eachIn(all, this::lend);
      whole = all;
    } else {
      shards.blocks().forEach(this::readAgainIfAlone);
    }
    return whole;
  }

  /** The same as a copy that is not watched. */
  public INDArray copyOfAll() {
    shards.requireReadable();
    writeBack();
    INDArray all = FlatArrays.allocate(elements());
    eachIn(all, shards.fullState()::read);
    return all;
  }

  /** The number of weights in all blocks. */
  public long elements() {
    return shards.blocks().stream().mapToLong(TensorGroup::elements).sum();
  }

  /** Visits each block with its part of a vector of all weights. */
  public void eachIn(INDArray all, BiConsumer<TensorGroup, INDArray> action) {
    long at = 0;
    for (TensorGroup block : shards.blocks()) {
      action.accept(block, FlatArrays.slice(all, at, block.elements()));
      at += block.elements();
    }
  }

  private INDArray lend(TensorGroup block, INDArray values) {
    // ND4J would otherwise let the user free memory that is still watched.
    values.setCloseable(false);
    read(block, values);
    open.computeIfAbsent(block, _ -> new ArrayList<>()).add(new Loan(values));
    return values;
  }

  private void read(TensorGroup block, INDArray into) {
    shards.fullState().read(block, into);
    if (shards.readsMasters() && shards.lockstep().readAlone()) {
      readAlone.put(block, shards.lockstep().meetings());
    } else {
      readAlone.remove(block);
    }
  }

  /** Once the ranks have met again, the others may be making this same call, and need this rank. */
  private void readAgainIfAlone(TensorGroup block) {
    long now = shards.lockstep().meetings();
    if (readAlone.getOrDefault(block, now) != now) {
      read(block, Objects.requireNonNull(open.get(block)).getFirst().values);
    }
  }

  /** Changes a block's weights; rank 0's result counts. All ranks call this together. */
  public void edit(TensorGroup block, Consumer<INDArray> change) {
    writeBack(block);
    try (TemporaryArray values = new TemporaryArray(block.elements())) {
      shards.fullState().read(block, values.array());
      change.accept(values.array());
      write(block, values.array());
    }
  }

  /** Writes back every copy that was edited. */
  public void writeBack() {
    if (!open.isEmpty()) {
      shards.blocks().forEach(this::writeBack);
    }
  }

  /** Writes back one block's copy, if it was edited. */
  public void writeBack(TensorGroup block) {
    List<Loan> edited =
        open.getOrDefault(block, List.of()).stream()
            .filter(loan -> loan.checksum != FlatArrays.checksum(loan.values))
            .toList();
    if (edited.size() > 1) {
      throw new BadInputException(
          "two copies of "
              + block.name()
              + " were edited at once: edit that of params() or that of getParam");
    }
    edited.forEach(loan -> write(block, loan.values));
  }

  private void write(TensorGroup block, INDArray values) {
    shards.fullState().write(block, values);
    for (Loan loan : open.getOrDefault(block, List.of())) {
      FlatArrays.copy(values, loan.values);
      loan.checksum = FlatArrays.checksum(loan.values);
    }
  }

  /** Leaves all copies to their holders, as snapshots. */
  void forget() {
    open.clear();
    readAlone.clear();
    whole = null;
  }
}
