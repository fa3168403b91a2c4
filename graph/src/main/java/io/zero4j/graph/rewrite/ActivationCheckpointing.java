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
    List<Value> values = graph.values();
    for (int first = 0; first < values.size(); ) {
      if (values.get(first).block().isEmpty()) {
        first++;
      } else {
        segments.add(values.subList(first, endOfBlock(values, first)));
        first += segments.getLast().size();
      }
    }
    return graph.recomputing(segments.subList(0, Math.max(0, segments.size() - 1)));
  }

  /**
   * Values without parameters do not end a block, wherever they were described, since they do not
   * end its lease.
   */
  private static int endOfBlock(List<Value> values, int first) {
    int end = first + 1;
    for (int i = end; i < values.size(); i++) {
      if (values.get(i).block().equals(values.get(first).block())) {
        end = i + 1;
      } else if (!values.get(i).node().parameters().isEmpty()) {
        break;
      }
    }
    return end;
  }
}
