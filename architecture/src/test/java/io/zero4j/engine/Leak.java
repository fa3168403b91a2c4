package io.zero4j.engine;

import io.zero4j.runtime.Internal;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import java.util.List;

/** A public type that hands out an internal one. It is read, and never run. */
public interface Leak {
  List<RankLocation> locations();

  @Internal
  Device device();
}
