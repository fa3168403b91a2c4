package io.zero4j.runtime.cluster;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.GpuBackend;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Runs ranks as threads of this JVM, each with a GPU. They meet and fail as processes would. */
public final class GpuRanks {
  private GpuRanks() {}

  /**
   * Runs {@code body} on every rank and waits for all. When one throws, the others' waits end, and
   * the first exception is thrown here.
   *
   * @param timeout the longest wait for a peer
   */
  public static void run(
      int ranks, GpuBackend backend, Duration timeout, Consumer<ProcessGroup> body) {
    String job = UUID.randomUUID().toString();
    AtomicReference<@Nullable Throwable> first = new AtomicReference<>();
    try (ExecutorService pool =
        Executors.newThreadPerTaskExecutor(Thread.ofPlatform().name("zero4j-rank-", 0).factory())) {
      for (int rank = 0; rank < ranks; rank++) {
        Map<String, String> environment = new HashMap<>(System.getenv());
        environment.putAll(LaunchEnvironment.environmentOf(job, rank, ranks));
        pool.execute(
            () -> {
              try (ProcessGroup processGroup =
                  ProcessGroup.join(
                      LaunchEnvironment.detect(environment).orElseThrow(),
                      Optional.of(backend),
                      timeout)) {
                try {
                  body.accept(processGroup);
                } catch (Throwable cause) {
                  first.compareAndSet(null, cause);
                  processGroup.fail(cause);
                }
              } catch (Throwable cause) {
                first.compareAndSet(null, cause);
              }
            });
      }
    }
    switch (first.get()) {
      case null -> {}
      case RuntimeException cause -> throw cause;
      case Error cause -> throw cause;
      case Throwable cause -> throw new RunFailedException("a rank failed: " + cause, cause);
    }
  }
}
