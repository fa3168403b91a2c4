package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Streams change when things run, and never a bit of the result. */
class OverlapTest {
  private static UnaryOperator<RankLocation> delaying(String... streams) {
    return location -> {
      Random random = new Random(location.world().rank());
      return Meddler.around(
          location,
          command -> {
            long nanos = random.nextInt(300_000);
            return command instanceof Command.Run
                    && List.of(streams).contains(command.stream().name())
                ? List.of(
                    new Command.Run(
                        command.stream(), new Meddler.Aside(() -> LockSupport.parkNanos(nanos))),
                    command)
                : List.of(command);
          });
    };
  }

  @EveryStage
  void delaysOnAnyStreamChangeNoBit(int stage) {
    History plain = TestSchedules.changing(stage, 3, 2).steps(5).loop();
    Trial trial =
        TestSchedules.changing(stage, 3, 2)
            .steps(5)
            .componentFactory(TestSchedules.of(TestSchedules.overlapped(Graphs.ON)));
    assertThat(trial.location(delaying("gather", "reduce", "copy in")).program()).isEqualTo(plain);
    assertThat(trial.location(delaying("compute")).program()).isEqualTo(plain);
    assertThat(trial.location(delaying("gather", "reduce")).loop()).isEqualTo(plain);
  }

  /**
   * Holds a collective of the second step until compute op number {@code op} of that step has run:
   * an endless wait without overlap.
   */
  @ParameterizedTest
  @CsvSource({
    "3, gather of u2, forward, 2",
    "1, gather of u2, forward, 2",
    "3, reduction of u3, backward, 2",
    "2, reduction of u3, backward, 2",
    "1, reduction of u3, backward, 4",
    "0, sum of u3, backward, 4"
  })
  void aCollectiveRunsBehindCompute(int stage, String collective, String pass, int op) {
    AtomicInteger overlapped = new AtomicInteger();
    new Trial(Toy.chain(99, 99, 99, 99), stage, 2)
        .steps(2)
        .componentFactory(TestSchedules.of(TestSchedules.overlapped(Graphs.ON)))
        .location(
            location -> {
              CompletableFuture<Boolean> computed = new CompletableFuture<>();
              Map<String, Integer> seen = new HashMap<>();
              return Meddler.around(
                  location,
                  command -> {
                    String name = command instanceof Command.Run run ? run.op().name() : "";
                    int number = seen.merge(name, 1, Integer::sum);
                    if (name.equals(pass) && number == 4 + op) {
                      return List.of(
                          command,
                          new Command.Run(
                              command.stream(), new Meddler.Aside(() -> computed.complete(true))));
                    }
                    if (name.equals(collective) && number == 2) {
                      Runnable hold =
                          () ->
                              overlapped.addAndGet(
                                  computed.completeOnTimeout(false, 15, TimeUnit.SECONDS).join()
                                      ? 1
                                      : 0);
                      return List.of(
                          new Command.Run(command.stream(), new Meddler.Aside(hold)), command);
                    }
                    return List.of(command);
                  });
            })
        .program();
    assertThat(overlapped).hasValue(2);
  }

  @Test
  void smallPersistentUnitsAreGatheredInOneGroupCall() {
    List<String> calls = new ArrayList<>();
    Trial trial =
        new Trial(Toy.chain(9, 999, 9, 999, 9), 3, 2)
            .steps(2)
            .buckets(new BucketPolicy(0, 10, Long.MAX_VALUE, 0, Long.MAX_VALUE))
            .componentFactory(TestSchedules.of(TestSchedules.overlapped(Graphs.OFF)))
            .location(
                location ->
                    location.world().rank() == 0
                        ? Meddler.around(location, List::of, calls)
                        : location);
    trial.assertMatches();
    assertThat(calls)
        .filteredOn(call -> call.startsWith("gather"))
        .containsOnly("gather of u0 and 2 more", "gather of u1", "gather of u3");
  }

  @Test
  void aGatherIsIssuedAWholeUnitAhead() {
    List<String> calls = new ArrayList<>();
    PrefetchSettings tiny =
        new PrefetchSettings(
            true, 1, Graphs.OFF, SmBudget.UNLIMITED, false, false, PrefetchSettings.CommsLog.OFF);
    new Trial(Toy.chain(99, 99, 99, 99), 3, 2)
        .steps(2)
        .componentFactory(TestSchedules.of(tiny))
        .location(
            location ->
                location.world().rank() == 0 ? Meddler.around(location, List::of, calls) : location)
        .program((_, step) -> {});
    List<String> order =
        calls.stream().filter(call -> call.startsWith("gather") || call.endsWith("ward")).toList();
    assertThat(order.subList(order.size() / 2, order.size()))
        .containsExactly(
            "gather of u0",
            "gather of u1",
            "forward",
            "gather of u2",
            "forward",
            "gather of u3",
            "forward",
            "forward",
            "backward",
            "gather of u1",
            "backward",
            "gather of u0",
            "backward",
            "backward");
  }
}
