package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.tensor.DotProductAttention;
import io.zero4j.graph.tensor.Elementwise;
import io.zero4j.graph.tensor.NodeAdapter;
import io.zero4j.graph.tensor.ScalarFunction;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.graph.AttentionVertex;
import org.deeplearning4j.nn.conf.layers.RecurrentAttentionLayer;
import org.deeplearning4j.nn.conf.layers.SelfAttentionLayer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.activations.Activation;

/** DL4J's attention layers, which take NCW alone, and whose parameters are row-major. */
final class AttentionLowerings {
  /** Attention over keys and values, with projections if the layer has them. */
  private record Heads(Scope at, int count, Value keys, Value values, @Nullable Value mask) {
    static Heads over(Scope at, int count, Value keys, Value values, @Nullable FeatureMask mask) {
      Value flags = mask == null ? null : mask.value();
      return at.has("Wk")
          ? new Heads(at, count, projected(at, "Wk", keys), projected(at, "Wv", values), flags)
          : new Heads(at, 1, keys, values, flags);
    }

    Value attend(Value queries) {
      Value asked = at.has("Wq") ? projected(at, "Wq", queries) : queries;
      Value mixed =
          new DotProductAttention(at.layers(), count, true).apply(asked, keys, values, mask);
      return at.has("Wo") ? product(at, "Wo", mixed, List.of()) : mixed;
    }
  }

  /** Each step asks with the output of the one before, so the steps are unrolled. */
  private static final class Unrolling implements LayerLowering<RecurrentAttentionLayer> {
    @Override
    public Activations lower(RecurrentAttentionLayer conf, Activations in, Scope at) {
      Value series = RecurrentLowerings.series(in, true);
      Value inputs =
          product(at, "W", series, conf.isHasBias() ? List.of(at.parameter("b")) : List.of());
      Heads heads = Heads.over(at, conf.getNHeads(), series, series, in.mask());
      List<Value> steps = new ArrayList<>();
      for (int step = 0; step < series.shape().sizes().getFirst(); step++) {
        Value sum = inputs.slice(0, step, 1);
        if (step > 0) {
          sum = sum.plus(product(at, "RW", heads.attend(steps.getLast()), List.of()));
        }
        steps.add(at.activate(conf.getActivation().getActivationFunction(), sum));
      }
      Value[] later = steps.subList(1, steps.size()).toArray(Value[]::new);
      return result(in, steps.getFirst().concat(0, later), at);
    }

    /** As SameDiff ops, the others have other constants than DL4J's layers give them. */
    @Override
    public List<String> obstacles(RecurrentAttentionLayer conf) {
      return List.of(
                  Activation.IDENTITY,
                  Activation.TANH,
                  Activation.SIGMOID,
                  Activation.RELU,
                  Activation.SOFTSIGN)
              .contains(conf.getActivation())
          ? List.of()
          : List.of("its activation " + conf.getActivation());
    }
  }

  private AttentionLowerings() {}

  static void addTo(Lowerings table) {
    table.layer(SelfAttentionLayer.class, AttentionLowerings::toItself);
    table.layer(RecurrentAttentionLayer.class, new Unrolling());
    table.vertex(AttentionVertex.class, AttentionLowerings::between);
  }

  private static Activations toItself(SelfAttentionLayer conf, Activations in, Scope at) {
    Value series = RecurrentLowerings.series(in, true);
    return result(
        in, Heads.over(at, conf.getNHeads(), series, series, in.mask()).attend(series), at);
  }

  /** The inputs are queries, keys and values. A key counts if it and its value do. */
  private static Activations between(AttentionVertex conf, List<Activations> in, Scope at) {
    if (in.size() != 3) {
      throw new NotLowered("other inputs than queries, keys and values");
    }
    List<Value> series = in.stream().map(each -> RecurrentLowerings.series(each, true)).toList();
    FeatureMask both =
        Stream.of(in.get(1).mask(), in.get(2).mask())
            .filter(Objects::nonNull)
            .reduce((keys, values) -> new FeatureMask(keys.value().times(values.value()), true))
            .orElse(null);
    Value mixed =
        Heads.over(at, conf.getNHeads(), series.get(1), series.get(2), both)
            .attend(series.getFirst());
    return result(in.getFirst(), at.masked(mixed, in.getFirst().mask()), at);
  }

  /** DL4J counts the gradient that reaches a SameDiff layer twice. */
  private static Activations result(Activations in, Value series, Scope at) {
    return in.withChannelsLast(
        Elementwise.of(at.layers(), ScalarFunction.SCALE_GRADIENT, 2, series), true);
  }

  /** By a parameter of [heads, head size, inputs]. */
  private static Value projected(Scope at, String key, Value rows) {
    Parameter stored = at.parameter(key);
    long inputs = stored.shape().getLast();
    Linear linear =
        new Linear(
            List.of(NodeAdapter.standIn(stored, stored.elements() / inputs, inputs)),
            List.of(),
            false);
    return at.apply(key, new NodeAdapter(linear, false, List.of(), stored), rows);
  }

  /** By a parameter of [inputs, outputs]. */
  private static Value product(Scope at, String key, Value rows, List<Parameter> bias) {
    return at.apply(key, new Linear(List.of(at.parameter(key)), bias, true), rows);
  }
}
