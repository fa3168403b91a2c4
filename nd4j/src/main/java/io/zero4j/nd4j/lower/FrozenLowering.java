package io.zero4j.nd4j.lower;

import io.zero4j.graph.Dag;
import java.util.List;
import java.util.Objects;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.jspecify.annotations.Nullable;

/** A frozen layer runs as in inference. Its parameters are frozen already. */
final class FrozenLowering implements LayerLowering<Layer> {
  /** The layer inside, or null if this one is not frozen. */
  static @Nullable Layer inside(Layer conf) {
    return switch (conf) {
      case FrozenLayer frozen -> frozen.getLayer();
      case FrozenLayerWithBackprop frozen -> frozen.getUnderlying();
      default -> null;
    };
  }

  @Override
  public Activations lower(Layer conf, Activations in, Scope at) {
    Layer inside = Objects.requireNonNull(inside(conf));
    if (at.training() && conf instanceof FrozenLayer && isTrained(in)) {
      throw new NotLowered("a FrozenLayer behind one that is trained: use FrozenLayerWithBackprop");
    } else if (at.training() && inside instanceof BatchNormalization && isTrained(in)) {
      // DL4J's gradient there is that of the batch's statistics, which forward did not use.
      throw new NotLowered(
          "a frozen batch norm behind a layer that is trained: give it a rate of 0 instead");
    }
    return at.frozen().lower(inside, in);
  }

  private static boolean isTrained(Activations in) {
    return Dag.of(in.value()).values().stream()
        .flatMap(value -> value.node().parameters().stream())
        .anyMatch(each -> !each.isFrozen());
  }

  @Override
  public List<String> obstacles(Layer conf) {
    return UnsupportedLayers.of(Objects.requireNonNull(inside(conf)));
  }
}
