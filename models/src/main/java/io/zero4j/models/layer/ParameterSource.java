package io.zero4j.models.layer;

import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;

/** Makes a model's parameters, with fresh weights or with stored ones. */
@FunctionalInterface
public interface ParameterSource {
  /** Always takes the fresh weights. */
  ParameterSource FRESH = Parameter::of;

  /**
   * Makes one parameter.
   *
   * @param fresh the weights to start from where none are stored
   */
  Parameter make(String name, Initializer fresh, long... shape);

  /** Makes a parameter whose fresh weights are normally distributed. */
  default Parameter normal(String name, float deviation, long seed, long... shape) {
    return make(name, Initializer.normal(deviation, seed, name), shape);
  }
}
