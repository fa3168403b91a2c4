package io.zero4j.prefetch;

import static io.zero4j.runtime.comm.NcclFeature.COLLNET;
import static io.zero4j.runtime.comm.NcclFeature.CTA_EFFICIENCY;
import static io.zero4j.runtime.comm.NcclFeature.SYMMETRIC_MEMORY;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.comm.NcclFeatures;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.testing.FaultyCommunicator;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class FeatureTrialsTest {
  /** A library in which one feature works, one gives wrong results, and one is declined. */
  private record FakeNccl(Communicator inner, Set<NcclFeature> asked) implements Communicator {
    @Override
    public NcclFeatures features() {
      return new NcclFeatures(
          asked,
          asked.contains(COLLNET) ? Set.of(COLLNET) : Set.of(),
          List.of(Set.of(CTA_EFFICIENCY), Set.of(SYMMETRIC_MEMORY), Set.of(COLLNET)));
    }

    @Override
    public Communicator split(int partSize, int partStride, int limit, Set<NcclFeature> more) {
      return new FakeNccl(inner.split(partSize, partStride, limit), more.isEmpty() ? asked : more);
    }

    @Override
    public Communicator split(int partSize, int partStride, int limit) {
      return split(partSize, partStride, limit, Set.of());
    }

    @Override
    public void perform(Collective collective, long stream) {
      inner.perform(collective, stream);
      if (asked.contains(SYMMETRIC_MEMORY) && rank() == 1) {
        FaultyCommunicator.spoil(collective);
      }
    }

    @Override
    public Group group() {
      return inner.group();
    }

    @Override
    public void abort(Throwable cause) {
      inner.abort(cause);
    }

    @Override
    public void close() {
      inner.close();
    }
  }

  private static Trial with(SmBudget budget, Set<NcclFeature> asked) {
    return new Trial(Toy.tied(), 3, 2)
        .componentFactory(TestSchedules.of(TestSchedules.budgeted(Graphs.ON, budget)))
        .location(
            location ->
                new RankLocation(location.device(), new FakeNccl(location.world(), asked), 2));
  }

  @Test
  void autoTimesOnlyTheFeaturesThatAreTakenAndRight() {
    List<String> reports = new CopyOnWriteArrayList<>();
    History tuned =
        with(new SmBudget.Auto(), Set.of())
            .steps(32)
            .program(
                (engine, step) -> {
                  if (step == 31) {
                    reports.add(
                        String.valueOf(engine.diagnostics().report().get("sm_budget_trials")));
                  }
                });
    assertThat(tuned).isEqualTo(new Trial(Toy.tied(), 3, 2).steps(32).loop());
    assertThat(reports.getFirst())
        .isEqualTo(reports.getLast())
        .contains("finished=true", " + cta_policy=efficiency")
        .doesNotContain("symmetric_memory", "collnet");
  }

  @Test
  void aFeatureThatIsAskedForAndWrongIsRefusedBeforeAnyStep() {
    assertThatThrownBy(() -> with(SmBudget.UNLIMITED, Set.of(SYMMETRIC_MEMORY)).loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("symmetric_memory", "rank 1 got a wrong result");
  }
}
