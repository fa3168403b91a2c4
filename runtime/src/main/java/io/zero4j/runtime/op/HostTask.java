package io.zero4j.runtime.op;

import io.zero4j.runtime.host.Workers;

/**
 * An op that runs on a thread of the host on every device, in its turn among its stream's other
 * ops, and in graphs too. It may touch only what the host can reach: host memory and files.
 */
public interface HostTask extends HostOp {
  void run();

  @Override
  default void run(Workers workers) {
    run();
  }
}
