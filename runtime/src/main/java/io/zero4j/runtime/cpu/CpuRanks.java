package io.zero4j.runtime.cpu;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.check.AccessChecker;
import io.zero4j.runtime.check.CollectiveOrder;
import io.zero4j.runtime.check.RaceChecker;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Runs ranks as threads of this JVM, each with a CPU device and an equal share of the cores. */
public final class CpuRanks {
  /** The system property that, set to {@code true}, puts every device under the race checker. */
  public static final String CHECK_PROPERTY = AccessChecker.PROPERTY;

  private CpuRanks() {}

  /**
   * Runs {@code body} on every rank and waits for all. When one throws, the others' waits end, and
   * the first exception is thrown here.
   *
   * @param timeout the longest wait for a peer
   * @return each rank's result
   */
  public static <T> List<T> run(int ranks, Duration timeout, Function<RankLocation, T> body) {
    List<Communicator> world = ThreadCommunicator.world(ranks, timeout);
    CollectiveOrder order = new CollectiveOrder(ranks);
    int threads = Math.max(1, Runtime.getRuntime().availableProcessors() / ranks);
    Map<Integer, T> results = Collections.synchronizedMap(new TreeMap<>());
    AtomicReference<@Nullable Throwable> first = new AtomicReference<>();
    try (ExecutorService pool =
        Executors.newThreadPerTaskExecutor(Thread.ofPlatform().name("zero4j-rank-", 0).factory())) {
      for (Communicator communicator : world) {
        pool.execute(
            () -> {
              Device device = new CpuDevice(threads, order.of(communicator.rank()));
              if (Boolean.getBoolean(CHECK_PROPERTY)) {
                device = new RaceChecker(device);
              }
              try (RankLocation location = new RankLocation(device, communicator, ranks)) {
                try {
                  results.put(communicator.rank(), body.apply(location));
                } catch (Throwable cause) {
                  first.compareAndSet(null, cause);
                  communicator.abort(cause);
                }
              }
            });
      }
    }
    return switch (first.get()) {
      case null -> List.copyOf(results.values());
      case RuntimeException cause -> throw cause;
      case Error cause -> throw cause;
      case Throwable cause -> throw new RunFailedException("a rank failed: " + cause, cause);
    };
  }
}
