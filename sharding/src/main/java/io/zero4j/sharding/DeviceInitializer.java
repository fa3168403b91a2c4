package io.zero4j.sharding;

import io.zero4j.sharding.store.Gaussian;

/** An initializer whose values the device makes by itself, with no copy from the host. */
record DeviceInitializer(Gaussian gaussian) implements Initializer {
  DeviceInitializer(float mean, float deviation, long key) {
    this(new Gaussian(mean, deviation, key));
  }

  @Override
  public void fill(long first, float[] values) {
    gaussian.fill(first, values);
  }
}
