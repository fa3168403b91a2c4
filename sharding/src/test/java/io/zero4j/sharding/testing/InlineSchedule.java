package io.zero4j.sharding.testing;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;

/** Runs every op on one stream, in the order of issue. */
final class InlineSchedule implements Schedule {
  private final Communicator world;
  private final Stream stream;

  InlineSchedule(RankLocation location) {
    world = location.world();
    stream = location.device().newStream(Lane.COMPUTE.toString(), false);
  }

  @Override
  public void issue(Lane lane, Op op) {
    stream.launch(op);
  }

  @Override
  public void awaitOnHost(Buffer buffer) {
    synchronize();
  }

  @Override
  public Communicator communicator(Lane lane) {
    return world;
  }

  @Override
  public Stream computeStream() {
    return stream;
  }

  @Override
  public void synchronize() {
    stream.synchronize();
  }

  @Override
  public void close() {
    stream.close();
  }
}
