package io.zero4j.runtime.op;

import io.zero4j.runtime.host.Workers;

/** An op with a Java body, which the CPU device runs and which is the oracle for its GPU form. */
public interface HostOp extends Op {
  void run(Workers workers);
}
