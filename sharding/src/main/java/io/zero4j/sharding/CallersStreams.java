package io.zero4j.sharding;

import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;

/** Orders leases against CUDA streams of the caller's, so that the host need not wait. */
final class CallersStreams implements AutoCloseable {
  private final Device device;
  private final Schedule schedule;
  private final Map<Long, Stream> streams = new HashMap<>();
  private final Event handOver;

  CallersStreams(Device device, Schedule schedule) {
    this.device = device;
    this.schedule = schedule;
    this.handOver = device.newEvent();
  }

  /** Takes a lease for the stream {@code handle}, unless the device refuses that stream. */
  Lease lease(long handle, Supplier<UnitLease> taker) {
    Stream theirs = streams.computeIfAbsent(handle, device::foreignStream);
    UnitLease lease = taker.get();
    Op use = lease.asOp();
    schedule.issue(Lane.COMPUTE, use);
    schedule.computeStream().record(handOver);
    theirs.await(handOver);
    lease.onClose(
        () -> {
          theirs.record(handOver);
          schedule.computeStream().await(handOver);
          schedule.issue(Lane.COMPUTE, use);
        });
    return lease;
  }

  @Override
  public void close() {
    handOver.close();
  }
}
