package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Lease;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Takes finished gradients in any order, and gives them to the engine in the one that it needs: the
 * reverse of the blocks. One that comes early is copied, and waits.
 */
public final class GradientQueue {
  private record Waiting(INDArray gradient, double scale, boolean copied) {}

  private final Shards shards;
  private final List<TensorGroup> queue;
  private final Map<Tensor, Waiting> waiting = new HashMap<>();
  private final Set<Tensor> seen = new HashSet<>();
  private final Map<Tensor, INDArray> targets = new HashMap<>();
  private int delivered;

  public GradientQueue(Shards shards) {
    this.shards = shards;
    this.queue = shards.blocks().reversed().stream().filter(block -> !block.isFrozen()).toList();
  }

  /** Takes {@code scale} times a gradient, which the caller may then reuse. */
  public void add(Tensor tensor, INDArray gradient, double scale) {
    keep(tensor, gradient, scale);
    while (delivered < queue.size()
        && waiting.keySet().containsAll(queue.get(delivered).tensors())) {
      deliver(queue.get(delivered++));
    }
    waiting.computeIfPresent(
        tensor,
        (_, early) ->
            new Waiting(
                tensor.over(FlatArrays.allocate(tensor.elements())).assign(early.gradient),
                scale,
                true));
  }

  /** Takes a gradient that stays as it is until {@link #end}. */
  public void keep(Tensor tensor, INDArray gradient, double scale) {
    INDArray shaped = tensor.shaped(gradient);
    if (!seen.add(tensor)) {
      throw new BadInputException(
          "the gradient of "
              + tensor.name()
              + " is given twice in one batch: add the two, and give their sum");
    }
    waiting.put(tensor, new Waiting(shaped, scale, false));
  }

  /** Whether a gradient of this micro-batch has come. */
  public boolean hasBegun() {
    return !seen.isEmpty();
  }

  /** Ends the micro-batch. A gradient that has not come is zero. */
  public void end() {
    while (delivered < queue.size()) {
      deliver(queue.get(delivered++));
    }
    delivered = 0;
    seen.clear();
  }

  private void deliver(TensorGroup block) {
    try (Shards.Leased leased = shards.gradients(block)) {
      for (Tensor tensor : block.tensors()) {
        Waiting next = waiting.remove(tensor);
        if (next != null) {
          write(tensor, next, leased.gradient(tensor));
          if (next.copied) {
            next.gradient.close();
          }
        }
      }
    }
  }

  private void write(Tensor tensor, Waiting from, Lease.Gradient to) {
    INDArray target =
        targets.computeIfAbsent(
            tensor, _ -> tensor.over(FlatArrays.at(to.buffer().address(), tensor.elements())));
    if (to.add()) {
      try (TemporaryArray scaled = new TemporaryArray(tensor.elements())) {
        target.addi(tensor.over(scaled.array()).assign(from.gradient).muli(from.scale));
      }
    } else {
      target.assign(from.gradient);
      if (from.scale != 1) {
        target.muli(from.scale);
      }
    }
  }
}
