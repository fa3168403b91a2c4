package io.zero4j.nd4j.lower;

import io.zero4j.nd4j.program.Lowerable;
import io.zero4j.nd4j.program.LoweredGraph;
import io.zero4j.sharding.Parameter;
import java.util.Map;
import java.util.function.IntSupplier;

/**
 * A network without {@link UnsupportedLayers}, over an engine's parameters.
 *
 * @param parameters by the names of the vertices, and then by DL4J's keys
 */
public record LoweredNetwork(
    Topology network,
    Map<String, Map<String, Parameter>> parameters,
    IntSupplier iteration,
    IntSupplier epoch)
    implements Lowerable {
  @Override
  public LoweredGraph lower(Request request) {
    return new NetworkLowering(this, request).finish();
  }
}
