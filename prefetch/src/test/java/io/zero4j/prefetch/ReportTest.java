package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.prefetch.PrefetchSettings.CommsLog;
import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What a run says about its own timing. */
class ReportTest {
  @ParameterizedTest
  @EnumSource(names = {"OFF", "ON"})
  void everyCollectiveOfEveryStepIsCountedAndTraced(Graphs graphs) {
    PrefetchSettings settings =
        new PrefetchSettings(
            true,
            1,
            graphs,
            SmBudget.UNLIMITED,
            true,
            true,
            new CommsLog(false, Set.of(Transfer.Kind.REDUCE_SCATTER)));
    Trial trial =
        new Trial(Toy.chain(64, 64, 64, 64), 3, 2)
            .steps(5)
            .accumulation(4)
            .componentFactory(TestSchedules.of(settings));
    trial
        .program(
            (engine, step) -> {
              if (step == 4) {
                Map<String, Object> report = engine.diagnostics().report();
                assertThat(report).containsEntry("replayed", graphs == Graphs.ON);
                assertThat(report.get("collectives").toString())
                    .startsWith("{reduce_scatter={count=80, bytes=" + 80 * 128 * 4 + ",")
                    .contains("bus_gb_per_second");
                assertThat((double) report.get("exposed_communication_share"))
                    .isStrictlyBetween(0.0, 1.0);
                assertThat(report.get("breakdown_ms").toString())
                    .contains("forward", "backward", "step");
                assertThat(engine.diagnostics().trace())
                    .contains(
                        "\"rank 0\"",
                        "\"rank 1\"",
                        "\"compute\"",
                        "\"gather\"",
                        "\"reduce\"",
                        "\"reduction of u2\"",
                        "\"step\": 5");
              }
            })
        .assertMatches(trial.reference(), 2e-5);
  }
}
