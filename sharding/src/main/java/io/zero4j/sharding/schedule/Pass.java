package io.zero4j.sharding.schedule;

/** What weights are borrowed for. */
public enum Pass {
  FORWARD,
  BACKWARD
}
