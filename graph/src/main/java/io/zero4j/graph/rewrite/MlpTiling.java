package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Activation;
import io.zero4j.graph.node.Arithmetic;
import io.zero4j.graph.node.Bf16Linear;
import io.zero4j.graph.node.Bf16Mlp;
import io.zero4j.graph.node.DropoutSite;
import io.zero4j.graph.node.Fp8Linear;
import io.zero4j.graph.node.Fp8Mlp;
import io.zero4j.graph.node.GatedLinearUnit;
import io.zero4j.graph.node.Gelu;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.LinearRelu;
import io.zero4j.graph.node.LoraUp;
import io.zero4j.graph.node.Norm;
import io.zero4j.graph.node.QuantizedLinear;
import io.zero4j.graph.node.RandomDropout;
import io.zero4j.graph.node.Scale;
import io.zero4j.graph.node.TokenTile;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.exchange.GradientSums;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Runs each MLP on one tile of tokens after another, and again tile by tile in backward, so that
 * its wide activations never exist for a whole sequence. An MLP here is all of a block around an
 * activation that treats each token by itself: in a transformer, all that follows attention.
 */
final class MlpTiling {
  private static final Set<Class<?>> LINEAR =
      Set.of(Linear.class, QuantizedLinear.class, Bf16Linear.class, Fp8Linear.class);
  private static final Set<Class<?>> FUSED = Set.of(Fp8Mlp.class, Bf16Mlp.class, LinearRelu.class);
  private static final Set<Class<?>> ACTIVATIONS =
      Set.of(GatedLinearUnit.class, Gelu.class, Activation.class);
  private static final Set<Class<?>> OTHERS_BY_TOKEN =
      Set.of(LoraUp.class, Norm.class, RandomDropout.class, Arithmetic.class, Scale.class);

  private final Map<Value, Value> replacements = new HashMap<>();
  private final List<List<Value>> segments = new ArrayList<>();

  private MlpTiling() {}

  /**
   * The graph in tiles, each of which is a segment to recompute.
   *
   * @throws BadInputException if it has no MLP, or the tiles are too many
   */
  static Dag apply(Dag graph, int tokens) {
    List<List<Value>> mlps = mlps(graph);
    if (mlps.isEmpty()) {
      throw new BadInputException(
          "model.mlp_tile_tokens finds no dense MLP over a sequence in the model's blocks: remove it");
    }
    MlpTiling tiling = new MlpTiling();
    Map<Value, List<Value>> byFirst = new HashMap<>();
    mlps.forEach(mlp -> byFirst.put(mlp.getFirst(), mlp));
    for (int i = 0; i < graph.values().size(); ) {
      Value value = graph.values().get(i);
      List<Value> mlp = byFirst.get(value);
      if (mlp == null) {
        tiling.replacements.put(
            value, value.with(value.node(), value.inputs().stream().map(tiling::now).toList()));
      } else {
        tiling.tile(mlp, tokens);
      }
      i += mlp == null ? 1 : mlp.size();
    }
    return Dag.of(tiling.now(graph.result())).recomputing(tiling.segments);
  }

  private Value now(Value original) {
    return Objects.requireNonNull(replacements.get(original));
  }

  private void tile(List<Value> mlp, int most) {
    Value last = mlp.getLast();
    int length = last.shape().sizes().getFirst();
    int least = Math.ceilDiv(length, GradientSums.MOST_TERMS_ROUNDED_TO_NEAREST);
    if (most < least) {
      throw new BadInputException(
          "model.mlp_tile_tokens cuts a sequence of %d tokens into so many tiles that a 16-bit sum of their gradients would lose terms: raise it to %d or more"
              .formatted(length, least));
    }
    int count = Math.ceilDiv(length, Math.ceilDiv(length, most));
    List<TokenTile> tiles = new ArrayList<>();
    List<Value> results = new ArrayList<>();
    for (int first = 0; first < length; first += count) {
      tiles.add(new TokenTile(first, Math.min(count, length - first)));
      segments.add(copy(mlp, tiles.getLast()));
      results.add(segments.getLast().getLast());
    }
    replacements.put(last, last.part("tiles", new TokenTile.Assemble(tiles), results));
  }

  private List<Value> copy(List<Value> mlp, TokenTile tile) {
    Map<Value, Value> copies = new HashMap<>();
    List<Value> made = new ArrayList<>();
    for (Value value : mlp) {
      for (Value input : value.inputs()) {
        if (!copies.containsKey(input)) {
          made.add(value.part("tile", tile, List.of(now(input))));
          copies.put(input, made.getLast());
        }
      }
      Node node =
          value.node() instanceof RandomDropout dropout
              ? dropout.skipping(tile.first() * value.shape().withSize(0, 1).elements())
              : value.node();
      made.add(value.with(node, value.inputs().stream().map(copies::get).toList()));
      copies.put(value, made.getLast());
    }
    return made;
  }

  /** Each is a run of values, of which only the last is used elsewhere. */
  static List<List<Value>> mlps(Dag graph) {
    List<List<Value>> mlps = new ArrayList<>();
    List<Value> values = graph.values();
    for (int end = values.size(); end > 0; ) {
      int first = startOfRun(graph, end);
      if (isMlp(values.subList(first, end))) {
        mlps.add(values.subList(first, end));
        end = first;
      } else {
        end--;
      }
    }
    return mlps.reversed();
  }

  private static int startOfRun(Dag graph, int end) {
    Value last = graph.values().get(end - 1);
    List<Value> inputs = new ArrayList<>();
    int first = end;
    for (; first > 0; first--) {
      Value value = graph.values().get(first - 1);
      if (!isByToken(value)
          || !value.block().equals(last.block())
          || (first < end && Collections.frequency(inputs, value) < graph.uses(value))) {
        break;
      }
      inputs.addAll(value.inputs());
    }
    return first;
  }

  private static boolean isByToken(Value value) {
    Class<?> kind = kindOf(value);
    DropoutSite.MaskPart mask =
        value.node() instanceof RandomDropout dropout ? dropout.site().part() : null;
    return !value.block().isEmpty()
        && (mask == null || mask.isOneRun())
        && value.shape().sizes().size() > 1
        && Stream.of(LINEAR, ACTIVATIONS, FUSED, OTHERS_BY_TOKEN)
            .anyMatch(kinds -> kinds.contains(kind));
  }

  private static boolean isMlp(List<Value> run) {
    Set<Class<?>> kinds = new HashSet<>();
    run.forEach(value -> kinds.add(kindOf(value)));
    return !Collections.disjoint(kinds, FUSED)
        || (!Collections.disjoint(kinds, LINEAR) && !Collections.disjoint(kinds, ACTIVATIONS));
  }

  private static Class<?> kindOf(Value value) {
    return value.node() instanceof Enum<?> constant
        ? constant.getDeclaringClass()
        : value.node().getClass();
  }
}
