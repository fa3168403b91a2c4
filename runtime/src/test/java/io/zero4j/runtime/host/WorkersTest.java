package io.zero4j.runtime.host;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Random;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class WorkersTest {
  @Test
  void callersAtOnceEachGetEveryIndexOnce() {
    try (Workers workers = new Workers(4)) {
      IntStream.range(0, 3).parallel().forEach(seed -> coverOften(workers, new Random(seed)));
    }
  }

  private static void coverOften(Workers workers, Random random) {
    for (int round = 0; round < 300; round++) {
      AtomicIntegerArray visits = new AtomicIntegerArray(random.nextInt(50));
      workers.ranges(
          visits.length(),
          1 + random.nextInt(7),
          (first, end, _) ->
              IntStream.range((int) first, (int) end).forEach(visits::incrementAndGet));
      assertThat(IntStream.range(0, visits.length()).map(visits::get)).allMatch(n -> n == 1);
    }
  }

  /** No range ends until all have begun, so a helper that misses its call would hang this. */
  @Test
  void everyHelperComesWhetherAwakeAsleepOrDozingOff() throws InterruptedException {
    Set<Thread> seen = ConcurrentHashMap.newKeySet();
    Random random = new Random(1);
    try (Workers workers = new Workers(3)) {
      Phaser together = new Phaser(3);
      for (int round = 0; round < 200; round++) {
        workers.ranges(
            3,
            1,
            (_, _, _) -> {
              seen.add(Thread.currentThread());
              together.arriveAndAwaitAdvance();
            });
        LockSupport.parkNanos(random.nextInt(2_000_000));
      }
    }
    seen.remove(Thread.currentThread());
    assertThat(seen).hasSize(2);
    for (Thread helper : seen) {
      helper.join();
    }
  }

  @Test
  void aHelpersFailureReachesTheCallerOnceNoRangeIsRunning() {
    Thread caller = Thread.currentThread();
    AtomicInteger running = new AtomicInteger();
    Phaser together = new Phaser(2);
    try (Workers workers = new Workers(2)) {
      Workers.Range failing =
          (_, _, _) -> {
            running.incrementAndGet();
            together.arriveAndAwaitAdvance();
            if (Thread.currentThread() != caller) {
              LockSupport.parkNanos(20_000_000);
              running.decrementAndGet();
              throw new IllegalStateException("broken");
            }
            running.decrementAndGet();
          };
      assertThatThrownBy(() -> workers.ranges(2, 1, failing)).hasMessage("broken");
      assertThat(running).hasValue(0);
    }
  }
}
