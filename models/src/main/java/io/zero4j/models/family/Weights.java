package io.zero4j.models.family;

import io.zero4j.models.layer.ParameterSource;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;

/** Makes the parameters of a module, whose fresh weights are distributed as in Transformers. */
record Weights(ParameterSource source, long seed, float deviation) {
  Parameter matrix(String module, int rows, int columns) {
    return source.normal(module + ".weight", deviation, seed, rows, columns);
  }

  Parameter bias(String module, int outputs) {
    return source.make(module + ".bias", Initializer.constant(0), outputs);
  }

  Weights smallerBy(double divisor) {
    return new Weights(source, seed, (float) (deviation / divisor));
  }
}
