package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Linear;
import java.util.List;
import org.deeplearning4j.nn.conf.layers.DenseLayer;

/** A fully connected layer. */
final class DenseLowering implements LayerLowering<DenseLayer> {
  @Override
  public Activations lower(DenseLayer conf, Activations in, Scope at) {
    return in.with(
        at.masked(at.activate(conf.getActivationFn(), product(in.rows(), at)), in.mask()));
  }

  @Override
  public List<String> obstacles(DenseLayer conf) {
    return conf.hasLayerNorm() ? List.of("its layer norm") : List.of();
  }

  /** The last axis times W, plus b if the layer has one. */
  static Value product(Value rows, Scope at) {
    return at.apply(
        "linear",
        new Linear(
            List.of(at.parameter("W")),
            at.has("b") ? List.of(at.parameter("b")) : List.of(),
            false),
        rows);
  }
}
