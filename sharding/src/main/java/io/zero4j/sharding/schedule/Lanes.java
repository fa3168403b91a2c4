package io.zero4j.sharding.schedule;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Op;

/**
 * Takes ops. Whatever their lanes, they have the effect of running one by one in the order of
 * issue.
 */
public interface Lanes {
  void issue(Lane lane, Op op);

  /**
   * Blocks the host until the issued ops that touch {@code buffer} are done, so that it may touch
   * it too.
   */
  void awaitOnHost(Buffer buffer);
}
