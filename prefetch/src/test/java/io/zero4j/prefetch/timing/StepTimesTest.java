package io.zero4j.prefetch.timing;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.sharding.schedule.Schedule;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class StepTimesTest {
  @Test
  void communicationIsExposedOnlyWhileComputeIsNotWorking() {
    Buffer buffer = new Buffer(new Region(), 0, 8, DataType.FP32);
    Op collective =
        new Collective(
            new SilentCommunicator(Group.world(0, 2)), "sum", Transfer.allReduce(buffer));
    StepTimes times =
        StepTimes.of(
                1,
                List.of(
                    new TimestampKind.Timed(
                        "compute", new TimestampKind.Entered(Schedule.Phase.FORWARD), 100),
                    new TimestampKind.Timed("compute", new TimestampKind.Busy(true), 130),
                    new TimestampKind.Timed(
                        "compute", new TimestampKind.Entered(Schedule.Phase.BACKWARD), 150),
                    new TimestampKind.Timed("compute", new TimestampKind.Busy(false), 190),
                    new TimestampKind.Timed("gather", new TimestampKind.Begin(collective), 110),
                    new TimestampKind.Timed("gather", new TimestampKind.End(), 160),
                    new TimestampKind.Timed("reduce", new TimestampKind.Begin(collective), 155),
                    new TimestampKind.Timed("reduce", new TimestampKind.End(), 200)))
            .orElseThrow();
    assertThat(List.of(times.total(), times.communication(), times.exposed()))
        .containsExactly(100L, 90L, 30L);
    assertThat(times.phases())
        .isEqualTo(Map.of(Schedule.Phase.FORWARD, 50L, Schedule.Phase.BACKWARD, 50L));
  }

  @Test
  @Tag("gpu")
  void stampsOnTheGpuRiseAndWrapRound() {
    try (Device device = Bench.openGpu();
        Bench bench = new Bench(device)) {
      Timestamp stamp =
          new Timestamp(
              bench.allocate(Placement.STAGING, DataType.INT64, 2), bench.zeros(DataType.INT64, 1));
      long before = 0;
      for (int i = 0; i < 5; i++) {
        assertThat(stamp.take(i)).isZero();
        bench.run(stamp);
        long now = stamp.take(i);
        assertThat(now).isGreaterThan(before);
        before = now;
      }
    }
  }
}
