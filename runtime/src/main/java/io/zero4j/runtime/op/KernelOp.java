package io.zero4j.runtime.op;

import java.util.List;

/** An op that a GPU runs as kernels from a {@code .cu} file beside its class. */
public interface KernelOp extends HostOp {
  /** The kernels to launch, in order. They depend on shapes, types and alignment alone. */
  List<Launch> launches();

  /** The same for cards that lack Ampere's instructions and its shared memory. */
  default List<Launch> launchesBeforeAmpere() {
    return launches();
  }

  /** False for a user's op that is meant for the CPU alone, whose {@link #launches} throws. */
  default boolean hasKernel() {
    return true;
  }
}
