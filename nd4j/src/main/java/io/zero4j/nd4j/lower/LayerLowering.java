package io.zero4j.nd4j.lower;

import java.util.List;
import org.deeplearning4j.nn.conf.layers.Layer;

/** Describes one class of layer. Its preprocessor and its dropout have been applied already. */
@FunctionalInterface
interface LayerLowering<L extends Layer> {
  /** Throws {@link NotLowered} if this batch is in the way. */
  Activations lower(L conf, Activations in, Scope at);

  /**
   * What in the configuration is in the way, such as "its layer norm". The activation is checked
   * already.
   */
  default List<String> obstacles(L conf) {
    return List.of();
  }
}
