package io.zero4j.trainer.plan.time;

/**
 * What an op takes when nothing else runs.
 *
 * @param latency seconds of waiting, in which others may have the resource
 * @param busy seconds of the resource, which stretch while it is shared
 * @param multiprocessors the SMs that it keeps from compute all that time
 */
record Cost(double latency, double busy, Resource resource, int multiprocessors) {
  /** What ops that run at once take equal turns on. */
  enum Resource {
    PROCESSOR,
    INSIDE_NODE,
    BETWEEN_NODES,
    PCIE_IN,
    PCIE_OUT,
    HOST,
    DISK
  }

  static Cost waiting(double seconds) {
    return new Cost(seconds, 0, Resource.HOST, 0);
  }

  double seconds() {
    return latency + busy;
  }
}
