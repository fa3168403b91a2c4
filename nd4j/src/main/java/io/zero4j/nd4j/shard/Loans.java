package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.array.Flat;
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
public final class Loans {
  private static final class Loan {
    final INDArray values;
    long checksum;

    Loan(INDArray values) {
      this.values = values;
      this.checksum = Flat.checksum(values);
    }
  }

  private final Shards shards;
  private final Map<Block, List<Loan>> open = new HashMap<>();
  private @Nullable INDArray whole;

  /** The blocks that other ranks have no copy of, each with the meetings before it was read. */
  private final Map<Block, Long> readAlone = new HashMap<>();

  Loans(Shards shards) {
    this.shards = shards;
  }

  /** One block's weights as a vector. */
  public INDArray of(Block block) {
    shards.requireOpen();
    writeBack(block);
    readAgainIfAlone(block);
    List<Loan> loans = open.get(block);
    return loans != null ? loans.getFirst().values : lend(block, Flat.allocate(block.elements()));
  }

  /** All blocks' weights, one after another. */
  public INDArray ofAll() {
    if (shards.isClosed()) {
      return copyOfAll();
    }
    shards.requireOpen();
    writeBack();
    if (whole == null) {
      INDArray all = Flat.allocate(elements());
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
    INDArray all = Flat.allocate(elements());
    eachIn(all, shards.contents()::read);
    return all;
  }

  /** The number of weights in all blocks. */
  public long elements() {
    return shards.blocks().stream().mapToLong(Block::elements).sum();
  }

  /** Visits each block with its part of a vector of all weights. */
  public void eachIn(INDArray all, BiConsumer<Block, INDArray> action) {
    long at = 0;
    for (Block block : shards.blocks()) {
      action.accept(block, Flat.slice(all, at, block.elements()));
      at += block.elements();
    }
  }

  private INDArray lend(Block block, INDArray values) {
    // ND4J would otherwise let the user free memory that is still watched.
    values.setCloseable(false);
    read(block, values);
    open.computeIfAbsent(block, _ -> new ArrayList<>()).add(new Loan(values));
    return values;
  }

  private void read(Block block, INDArray into) {
    shards.contents().read(block, into);
    if (shards.readsMasters() && shards.lockstep().readAlone()) {
      readAlone.put(block, shards.lockstep().meetings());
    } else {
      readAlone.remove(block);
    }
  }

  /** Once the ranks have met again, the others may be making this same call, and need this rank. */
  private void readAgainIfAlone(Block block) {
    long now = shards.lockstep().meetings();
    if (readAlone.getOrDefault(block, now) != now) {
      read(block, Objects.requireNonNull(open.get(block)).getFirst().values);
    }
  }

  /** Changes a block's weights; rank 0's result counts. All ranks call this together. */
  public void edit(Block block, Consumer<INDArray> change) {
    writeBack(block);
    try (TemporaryArray values = new TemporaryArray(block.elements())) {
      shards.contents().read(block, values.array());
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
  public void writeBack(Block block) {
    List<Loan> edited =
        open.getOrDefault(block, List.of()).stream()
            .filter(loan -> loan.checksum != Flat.checksum(loan.values))
            .toList();
    if (edited.size() > 1) {
      throw new BadInputException(
          "two copies of "
              + block.name()
              + " were edited at once: edit that of params() or that of getParam");
    }
    edited.forEach(loan -> write(block, loan.values));
  }

  private void write(Block block, INDArray values) {
    shards.contents().write(block, values);
    for (Loan loan : open.getOrDefault(block, List.of())) {
      Flat.copy(values, loan.values);
      loan.checksum = Flat.checksum(loan.values);
    }
  }

  /** Leaves all copies to their holders, as snapshots. */
  void forget() {
    open.clear();
    readAlone.clear();
    whole = null;
  }
}
