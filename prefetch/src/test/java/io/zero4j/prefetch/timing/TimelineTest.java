package io.zero4j.prefetch.timing;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.prefetch.SmBudget;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.ExternalAccess;
import io.zero4j.sharding.schedule.Schedule;
import java.util.List;
import org.junit.jupiter.api.Test;

class TimelineTest {
  @Test
  void aLongEvaluationIsNotRememberedForEver() {
    PrefetchSettings traced =
        new PrefetchSettings(
            false,
            0,
            PrefetchSettings.Graphs.OFF,
            SmBudget.UNLIMITED,
            true,
            false,
            PrefetchSettings.CommsLog.OFF);
    try (RankLocation location =
            new RankLocation(new CpuDevice(1), new SilentCommunicator(Group.world(0, 1)), 1);
        MemoryArena arena = new MemoryArena();
        Stream stream = location.device().newStream("compute", false)) {
      Timeline timeline = new Timeline(location, List.of(stream), arena, traced, 1);
      arena.commit(location.device());
      for (int op = 0; op <= 12_000; op++) {
        timeline.issue(timeline.marker(Schedule.Phase.FORWARD).orElseThrow());
        timeline.issue(
            new Command.Run(stream, new ExternalAccess("op " + op, List.of(), List.of())));
      }
      stream.synchronize();
      timeline.stepIssued();
      assertThat(timeline.traceEvents())
          .anyMatch(event -> event.contains("\"op 12000\""))
          .hasSizeLessThan(2000);
    }
  }
}
