package io.zero4j.benchmarks.jmh;

import io.zero4j.benchmarks.Stopwatch;
import io.zero4j.benchmarks.calibration.CollectiveTimer;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Sizes;
import java.time.Duration;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;

/** Collectives in fp32 among the threads of one JVM. For NCCL and MPI see bench collectives. */
public class ThreadCollectives extends Timed {
  private static final int CALLS = 10;
  private static final Duration TIMEOUT = Duration.ofMinutes(1);

  @Param({"ALL_GATHER", "REDUCE_SCATTER", "ALL_REDUCE", "ALL_TO_ALL"})
  public Transfer.Kind kind;

  @Param({"1024", "4194304"})
  public long elements;

  @Param("2")
  public int ranks;

  /** All ranks and the benchmark meet here before and after each batch of calls. */
  private Phaser gate;

  private Thread world;

  @Setup
  public void start() {
    gate = new Phaser(ranks + 1);
    world = Thread.ofPlatform().start(() -> CpuRanks.run(ranks, TIMEOUT, this::serve));
  }

  private boolean serve(RankLocation location) {
    try (MemoryArena arena = new MemoryArena();
        Stream stream = location.device().newStream("jmh", true)) {
      long count = Sizes.roundUp(elements, ranks);
      Buffer whole = arena.reserve(Category.BUFFERS, DataType.FP32, count);
      Buffer other = arena.reserve(Category.BUFFERS, DataType.FP32, count);
      arena.commit(location.device());
      Transfer transfer = CollectiveTimer.transfer(kind, whole, other, location.world());
      Runnable batch =
          Stopwatch.repeating(stream, new Collective(location.world(), "jmh", transfer), CALLS);
      while (gate.arriveAndAwaitAdvance() >= 0) {
        batch.run();
        gate.arriveAndAwaitAdvance();
      }
    }
    return true;
  }

  @Benchmark
  @OperationsPerInvocation(CALLS)
  public void call() throws InterruptedException, TimeoutException {
    gate.awaitAdvanceInterruptibly(gate.arrive(), TIMEOUT.toSeconds(), TimeUnit.SECONDS);
    gate.awaitAdvanceInterruptibly(gate.arrive(), TIMEOUT.toSeconds(), TimeUnit.SECONDS);
  }

  @TearDown
  public void stop() throws InterruptedException {
    gate.forceTermination();
    world.join(TIMEOUT);
  }
}
