package io.zero4j.graph;

import io.zero4j.runtime.Internal;
import io.zero4j.sharding.Parameter;

/** Decides what becomes of each parameter that a layer declares, such as taking stored weights. */
@Internal
@FunctionalInterface
public interface ParameterSource {
  /** A parameter with the name, shape and padding of {@code fresh}. */
  Parameter make(Parameter fresh);
}
