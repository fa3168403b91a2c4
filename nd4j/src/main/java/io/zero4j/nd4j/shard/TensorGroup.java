package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.update.TensorRule;
import java.util.List;

/**
 * Tensors that are leased together, as one vector: a layer, usually.
 *
 * @param tensors in the order of their offsets, without gaps; all frozen or none
 */
public record TensorGroup(String name, List<Tensor> tensors) {
  /** The length of its vector. */
  public long elements() {
    return tensors.getLast().offset() + tensors.getLast().elements();
  }

  /** Whether it has no gradient and no updater state. */
  public boolean isFrozen() {
    return tensors.getFirst().rule().isEmpty();
  }

  List<TensorRule> rules() {
    return tensors.stream().flatMap(tensor -> tensor.rule().stream()).toList();
  }

  /** What in the updates of these blocks keeps them from being lowered. */
  public static List<String> obstacles(List<TensorGroup> blocks) {
    return TensorRule.obstacles(blocks.stream().flatMap(block -> block.rules().stream()).toList());
  }
}
