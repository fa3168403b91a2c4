package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Value;
import java.util.ArrayList;
import java.util.List;

/**
 * Activation checkpointing: a block keeps only its input, and backward runs it again. Ops whose
 * results backward does not read, such as a block's last GEMM, are dropped with all other dead
 * code.
 */
public final class ActivationCheckpointing {
  private ActivationCheckpointing() {}

  /** Recomputes every block but the last, whose activations backward needs at once. */
  public static Dag ofBlocks(Dag graph) {
    List<List<Value>> segments = new ArrayList<>();
    String previous = "";
    for (Value value : graph.values()) {
      if (!value.block().isEmpty()) {
        if (!value.block().equals(previous)) {
          segments.add(new ArrayList<>());
        }
        segments.getLast().add(value);
      }
      previous = value.block();
    }
    return graph.recomputing(segments.subList(0, Math.max(0, segments.size() - 1)));
  }
}
