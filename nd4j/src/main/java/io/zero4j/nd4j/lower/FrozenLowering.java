package io.zero4j.nd4j.lower;

import io.zero4j.graph.Dag;
import java.util.List;
import java.util.Objects;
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
    if (conf instanceof FrozenLayer
        && at.training()
        && Dag.of(in.value()).values().stream()
            .flatMap(value -> value.node().parameters().stream())
            .anyMatch(each -> !each.isFrozen())) {
      throw new NotLowered("a FrozenLayer behind one that is trained: use FrozenLayerWithBackprop");
    }
    return at.frozen().lower(Objects.requireNonNull(inside(conf)), in);
  }

  @Override
  public List<String> obstacles(Layer conf) {
    return Obstacles.of(Objects.requireNonNull(inside(conf)));
  }
}
