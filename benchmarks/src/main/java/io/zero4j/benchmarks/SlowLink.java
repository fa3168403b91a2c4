package io.zero4j.benchmarks;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.ForwardingCommunicator;
import io.zero4j.runtime.comm.Traffic;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;

/**
 * A simulated network under a host communicator: each collective takes as long as its bytes need on
 * a link that all of a rank's communicators share.
 *
 * @param wire held while a collective is on the link
 */
record SlowLink(Communicator inner, LongSupplier bytesPerSecond, Object wire)
    implements ForwardingCommunicator {
  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    return new SlowLink(
        inner.split(partSize, partStride, maxMultiprocessors), bytesPerSecond, wire);
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    inner.perform(collective, nativeStream);
    long nanos =
        (long) (1e9 * Traffic.of(collective, 1).perRankBytes() / bytesPerSecond.getAsLong());
    synchronized (wire) {
      long end = System.nanoTime() + nanos;
      for (long left = nanos; left > 0; left = end - System.nanoTime()) {
        LockSupport.parkNanos(left);
      }
    }
  }
}
