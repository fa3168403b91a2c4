package io.zero4j.nd4j.lower;

import java.util.List;
import org.deeplearning4j.nn.conf.graph.GraphVertex;

/** Describes one class of vertex. */
@FunctionalInterface
interface VertexLowering<V extends GraphVertex> {
  /** Throws {@link NotLowered} if this batch is in the way. */
  Activations lower(V conf, List<Activations> in, Scope at);

  /** What in the configuration is in the way. */
  default List<String> obstacles(V conf) {
    return List.of();
  }
}
