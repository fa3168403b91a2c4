package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The public entry, as a program uses it. */
class ZeroTest {
  private static final ZeroConfig CONFIG =
      ZeroConfig.builder()
          .stage(3)
          .optimizer("SGD", 0.5)
          .set("zero_optimization.stage3_param_persistence_threshold", 0)
          .set("zero_optimization.stage3_max_reuse_distance", 0)
          .build();

  private final Toy toy = Toy.tied();

  @Test
  void spawnedRanksTrainAsOneUnshardedRankWould() {
    Trial trial = new Trial(toy, 3, 3);
    Zero.spawn(
        3,
        rank -> {
          try (Engine engine = Zero.engine(toy.units(), CONFIG, rank)) {
            List<StepResult> steps =
                IntStream.range(0, 4)
                    .mapToObj(step -> trial.step(engine, step, rank.index()))
                    .toList();
            History.of(engine, toy, steps).assertMatches(trial.reference(), 2e-5);
          }
        });
  }

  @Test
  void twoEnginesOfOneRankDoNotMixTheirCollectives() {
    ZeroConfig config = ZeroConfig.builder().stage(1).optimizer("SGD", 0.5).build();
    Zero.spawn(
        2,
        rank -> {
          try (Engine one = Zero.engine(toy.units(), config, rank);
              Engine other = Zero.engine(toy.units(), config, rank)) {
            for (int step = 0; step < 30; step++) {
              one.endMicroBatch(1, 10);
              other.endMicroBatch(1, 20);
              assertThat(List.of(one.step(), other.step()))
                  .extracting(StepResult::loss)
                  .containsExactly(10.0, 20.0);
            }
          }
        });
  }

  @Test
  void twentyEnginesThatSwapAndSaveLeaveNoThreadAndNoFile(@TempDir Path folder) {
    ZeroConfig config =
        CONFIG.toBuilder()
            .set("zero_optimization.offload_optimizer.device", "nvme")
            .set("zero_optimization.offload_optimizer.nvme_path", folder)
            .build();
    Toy small = Toy.chain(9, 9);
    IntConsumer run =
        number ->
            Zero.spawn(
                2,
                rank -> {
                  try (Engine engine = Zero.engine(small.units(), config, rank)) {
                    new Trial(small, 3, 2).step(engine, 0, rank.index());
                    engine.save(folder.resolve("saved-" + number), Map.of());
                  }
                });
    run.accept(0);
    int threads = Thread.activeCount();
    int files = openFiles();
    IntStream.rangeClosed(1, 20).forEach(run);
    // The last engine's threads may still be ending, but one left by each would be 40.
    assertThat(Thread.activeCount()).isLessThan(threads + 20);
    assertThat(openFiles()).isLessThanOrEqualTo(files + 2);
  }

  private static int openFiles() {
    return Objects.requireNonNull(new File("/proc/self/fd").list()).length;
  }

  @Test
  void aCheckedExceptionComesBackWithItsRank() {
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    2,
                    rank -> {
                      if (rank.index() == 1) {
                        throw new IOException("disk on fire");
                      }
                      Zero.engine(toy.units(), CONFIG, rank).close();
                    }))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("rank 1", "disk on fire")
        .hasCauseInstanceOf(IOException.class);
  }

  @Test
  void graphsCannotBeDemandedOfACallersOwnLoop() {
    ZeroConfig config = CONFIG.toBuilder().set("runtime.graphs", true).build();
    assertThatThrownBy(() -> Zero.spawn(1, rank -> Zero.engine(toy.units(), config, rank)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("runtime.graphs");
  }

  @Test
  void theConfigsTimeoutBoundsAWaitForAPeer() {
    ZeroConfig config = CONFIG.toBuilder().set("runtime.timeout_seconds", 1).build();
    CompletableFuture<Throwable> seen = new CompletableFuture<>();
    Zero.spawn(
        2,
        rank -> {
          if (rank.index() == 0) {
            seen.complete(catchThrowable(() -> Zero.engine(toy.units(), config, rank)));
          }
          seen.join();
        });
    assertThat(seen.join()).hasMessageContaining("rank 1 has not come within 1 s");
  }
}
