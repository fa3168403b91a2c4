package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class BudgetTest {
  /** Logs the budget under which each collective runs, and each closing. */
  private record Logged(Communicator inner, int budget, List<String> log) implements Communicator {
    @Override
    public Group group() {
      return inner.group();
    }

    @Override
    public Communicator split(int partSize, int partStride, int limit) {
      return new Logged(inner.split(partSize, partStride, limit), limit, log);
    }

    @Override
    public void perform(Collective collective, long stream) {
      log.add(collective.name() + " under " + budget);
      inner.perform(collective, stream);
    }

    @Override
    public void abort(Throwable cause) {
      inner.abort(cause);
    }

    @Override
    public void close() {
      log.add("communicator closed");
      inner.close();
    }
  }

  private final List<String> log = Collections.synchronizedList(new ArrayList<>());

  private Trial budgeted(SmBudget budget) {
    return new Trial(Toy.tied(), 3, 2)
        .componentFactory(TestSchedules.of(TestSchedules.budgeted(Graphs.ON, budget)))
        .location(
            location -> {
              List<String> mine =
                  location.world().rank() == 0
                      ? log
                      : Collections.synchronizedList(new ArrayList<>());
              return Meddler.around(
                  new RankLocation(location.device(), new Logged(location.world(), -1, mine), 2),
                  List::of,
                  mine);
            });
  }

  @Test
  void eachRoleHasItsOwnCommunicatorAndBudgetWhichOutlivesTheGraphs() {
    budgeted(new SmBudget.Fixed(1, 2)).program();
    assertThat(log)
        .filteredOn(call -> call.matches("(gather|reduction) of u1 under .*"))
        .containsOnly("gather of u1 under 1", "reduction of u1 under 2");
    assertThat(log)
        .filteredOn(call -> call.endsWith("closed"))
        .containsExactly("graph closed", "communicator closed", "communicator closed");
  }

  @Test
  void aBudgetAboveTheCardIsRefused() {
    assertThatThrownBy(() -> budgeted(new SmBudget.Fixed(1, 133)).loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("runtime.sm_budget", "132 SMs");
  }

  @Test
  void autoTriesEachBudgetAgreesOnOneAndLeavesTrainingAsItWas() {
    List<Map<String, Object>> reports = new CopyOnWriteArrayList<>();
    History tuned =
        budgeted(new SmBudget.Auto())
            .steps(28)
            .program(
                (engine, step) -> {
                  if (step == 27) {
                    reports.add(engine.diagnostics().report());
                  }
                });
    assertThat(tuned).isEqualTo(new Trial(Toy.tied(), 3, 2).steps(28).loop());
    assertThat(log)
        .contains("gather of u1 under 0", "gather of u1 under 16", "reduction of u1 under 2");
    assertThat(reports.getFirst().get("sm_budget_trials").toString()).contains("finished=true");
    assertThat(reports.getFirst().get("sm_budget")).isEqualTo(reports.getLast().get("sm_budget"));
  }
}
