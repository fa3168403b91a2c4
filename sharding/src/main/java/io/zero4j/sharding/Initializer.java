package io.zero4j.sharding;

import io.zero4j.runtime.host.CounterRng;

/**
 * The first values of a parameter. Each rank asks only for the ranges that it holds, so a value
 * must depend on its index alone.
 */
@FunctionalInterface
public interface Initializer {
  /**
   * Fills all of {@code values} with the elements from index {@code first} on, in row-major order.
   */
  void fill(long first, float[] values);

  /** Every element is {@code value}. */
  static Initializer constant(float value) {
    return new DeviceInitializer(value, 0, 0);
  }

  /**
   * Normally distributed around zero, and made on the device. An element is a function of the seed,
   * the name and its index, whatever the number of ranks.
   */
  static Initializer normal(float deviation, long seed, String name) {
    return new DeviceInitializer(0, deviation, CounterRng.key(seed, name));
  }
}
