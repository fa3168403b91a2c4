package io.zero4j.runtime.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.CommunicatorContract;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CpuRanksTest {
  private static final Duration LONG = Duration.ofMinutes(5);

  private static boolean sum(RankLocation location, String name) {
    try (Bench bench = new Bench(location.device())) {
      bench.run(
          new Collective(
              location.world(), name, Transfer.allReduce(bench.zeros(DataType.FP32, 8))));
    }
    return true;
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 4})
  void threadsKeepTheCommunicatorContract(int ranks) {
    List<Integer> order =
        CpuRanks.run(
            ranks,
            LONG,
            location -> {
              CommunicatorContract.check(location);
              return location.world().rank();
            });
    assertThat(order).hasSize(ranks).isSorted();
  }

  @Test
  void aRankThatThrowsEndsTheOthersWithItsCause() {
    List<String> heard = new CopyOnWriteArrayList<>();
    assertThatThrownBy(
            () ->
                CpuRanks.run(
                    3,
                    LONG,
                    location -> {
                      if (location.world().rank() == 1) {
                        throw new IllegalStateException("out of coffee");
                      }
                      return heard.add(catchThrowable(() -> sum(location, "sum")).getMessage());
                    }))
        .hasMessage("out of coffee");
    assertThat(heard).hasSize(2).containsOnly("rank 1 failed: out of coffee");
  }

  @Test
  void nobodyWaitsForARankThatHasEnded() {
    assertThatThrownBy(
            () ->
                CpuRanks.run(
                    2,
                    LONG,
                    location -> location.world().rank() == 0 && sum(location, "lonely sum")))
        .hasMessageContainingAll("lonely sum", "rank 1 has ended");
  }

  @Test
  void aStalledRankIsNamedAtTheDeadline() {
    CompletableFuture<Throwable> seen = new CompletableFuture<>();
    CpuRanks.run(
        2,
        Duration.ofMillis(50),
        location ->
            location.world().rank() == 0
                ? seen.complete(catchThrowable(() -> sum(location, "sum")))
                : seen.join());
    assertThat(seen.join())
        .hasMessageContainingAll("rank 1 has not come", "runtime.timeout_seconds");
  }

  @Test
  void collectivesOfEqualSizeAreNeverSwapped() {
    assertThatThrownBy(
            () ->
                CpuRanks.run(
                    2,
                    LONG,
                    location -> {
                      try (Device unchecked = new CpuDevice(1)) {
                        return sum(
                            new RankLocation(unchecked, location.world(), 2),
                            "sum of layer " + location.world().rank());
                      }
                    }))
        .hasMessageContainingAll("sum of layer 0", "sum of layer 1");
  }
}
