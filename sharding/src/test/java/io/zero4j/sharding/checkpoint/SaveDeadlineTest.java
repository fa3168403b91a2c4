package io.zero4j.sharding.checkpoint;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.testing.PlainComponents;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A disk that stops answering is an error, and one that is only slow is not. */
class SaveDeadlineTest {
  private static final Executor THREADS = Thread::startVirtualThread;

  private final CompletableFuture<Boolean> disk = new CompletableFuture<>();

  @TempDir Path folder;

  @AfterEach
  void letTheDiskAnswer() {
    disk.complete(true);
  }

  @Test
  void aSaveThatHangsFailsAndTheEngineStillCloses() {
    Trial trial =
        new Trial(Toy.chain(8), 0, 1)
            .componentFactory(
                _ ->
                    new PlainComponents() {
                      @Override
                      public Duration timeout() {
                        return Duration.ofMillis(300);
                      }
                    });
    assertThatThrownBy(
            () ->
                trial.onEngines(
                    (engine, rank) -> {
                      engine.checkpoints().save(folder.resolve("saved"), Map.of(), disk::join);
                      engine.awaitSave();
                      return rank;
                    }))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("saved", "no progress for 0.3 s", "runtime.timeout_seconds");
  }

  @Test
  void aSaveThatMovesMayTakeLongerThanTheTimeout() {
    FileTasks tasks = new FileTasks(folder, THREADS, Duration.ofMillis(1));
    tasks.then(() -> LockSupport.parkNanos(Duration.ofMillis(200).toNanos()));
    tasks.join(tasks::progressed);
    assertThat(tasks.isAbandoned()).isFalse();
  }
}
