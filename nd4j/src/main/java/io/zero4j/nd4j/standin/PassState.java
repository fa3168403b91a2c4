package io.zero4j.nd4j.standin;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.shard.TensorGroup;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/** What the layers of a network share during one training pass. */
public final class PassState implements AutoCloseable {
  private final long largestFrozenElements;
  private final Map<TensorGroup, Double> penalties = new HashMap<>();
  private @Nullable TemporaryArray discarded;
  private int rows;
  private boolean reachedBackward;

  public PassState(List<TensorGroup> blocks) {
    largestFrozenElements =
        blocks.stream()
            .filter(TensorGroup::isFrozen)
            .mapToLong(TensorGroup::elements)
            .max()
            .orElse(0);
  }

  public void begin(int rowsOfBatch) {
    rows = rowsOfBatch;
    reachedBackward = false;
  }

  public void end() {
    rows = 0;
    penalties.clear();
  }

  boolean isRunning() {
    return rows > 0;
  }

  int rows() {
    return rows;
  }

  void noteBackward() {
    reachedBackward = true;
  }

  public boolean reachedBackward() {
    return reachedBackward;
  }

  /** A block's regularization score, if this pass has leased it. */
  Optional<Double> penalty(TensorGroup block) {
    return Optional.ofNullable(penalties.get(block));
  }

  void notePenalty(TensorGroup block, double score) {
    penalties.put(block, score);
  }

  /** Where frozen layers that pass gradients on write their own. */
  INDArray discarded(long elements) {
    if (discarded == null) {
      discarded = new TemporaryArray(largestFrozenElements);
    }
    return FlatArrays.slice(discarded.array(), 0, elements);
  }

  @Override
  public void close() {
    if (discarded != null) {
      discarded.close();
      discarded = null;
    }
  }
}
