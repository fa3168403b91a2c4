package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Activation checkpointing: a block keeps only its input, and backward runs it again. Ops whose
 * results backward does not read, such as a block's last GEMM, are dropped with all other dead
 * code.
 */
public final class ActivationCheckpointing {
  private ActivationCheckpointing() {}

  /** Marks what a policy recomputes, and reserves the host's memory for what it offloads. */
  public static Dag apply(
      Dag whole, ActivationPolicy policy, DataType type, int batch, MemoryArena arena) {
    Dag graph = tiled(whole, policy);
    List<List<Value>> all = blocks(graph);
    int most = Math.max(0, all.size() - 1);
    List<List<Value>> blocks = all.subList(0, Math.min(policy.blocks(), most));
    // Blocks come first, so that each runs again before the tiles within it.
    List<List<Value>> segments = new ArrayList<>(blocks);
    segments.addAll(graph.recomputed());
    if (policy.tileTokens() == 0 && policy.mlps() > blocks.size()) {
      List<List<Value>> mlps = MlpTiling.mlps(graph);
      if (mlps.isEmpty()) {
        throw new BadInputException(
            "model.recompute_mlps finds no dense MLP over a sequence in the model's blocks: set model.recompute_blocks in its place");
      }
      Set<Value> partly = new HashSet<>();
      all.subList(blocks.size(), Math.min(policy.mlps(), most)).forEach(partly::addAll);
      mlps.stream().filter(partly::containsAll).forEach(segments::add);
    }
    Map<Value, Buffer> offloaded = new HashMap<>();
    if (policy.offloadsInputs()) {
      // Backward never reaches the blocks before the first weights that are trained.
      long firstTrained =
          graph.values().stream()
              .filter(value -> !value.node().parameters().stream().allMatch(Parameter::isFrozen))
              .mapToLong(Value::order)
              .min()
              .orElse(Long.MAX_VALUE);
      for (Value input :
          blocks.stream()
              .filter(block -> block.getLast().order() >= firstTrained)
              .flatMap(block -> ownInputs(graph, block))
              .toList()) {
        long elements = batch * input.shape().elements();
        offloaded.put(input, arena.reserve(Placement.PINNED, Category.ACTIVATIONS, type, elements));
      }
    }
    return graph.recomputing(segments).offloading(offloaded);
  }

  /** All of a policy that bears on a pass without backward. */
  public static Dag tiled(Dag graph, ActivationPolicy policy) {
    return policy.tileTokens() > 0 ? MlpTiling.apply(graph, policy.tileTokens()) : graph;
  }

  /** The numbers that a block takes, and nothing else does. */
  private static Stream<Value> ownInputs(Dag graph, List<Value> block) {
    List<Value> taken =
        block.stream()
            .flatMap(value -> value.inputs().stream())
            .filter(input -> input.order() < block.getFirst().order())
            .toList();
    return taken.stream()
        .distinct()
        .filter(input -> input.shape().kind() == Shape.Kind.NUMBERS)
        .filter(input -> Collections.frequency(taken, input) == graph.uses(input));
  }

  private static List<List<Value>> blocks(Dag graph) {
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
    return segments;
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
