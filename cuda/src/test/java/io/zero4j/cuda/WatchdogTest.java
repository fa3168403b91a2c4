package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.RunFailedException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

class WatchdogTest {
  private static final class FakePeer implements Watchdog.Peer {
    final CountDownLatch aborted = new CountDownLatch(1);
    volatile boolean lost;

    @Override
    public void poll() {
      if (lost) {
        throw new RunFailedException("the peer is gone");
      }
    }

    @Override
    public void startAbort() {
      aborted.countDown();
    }
  }

  private final FakePeer peer = new FakePeer();

  @Test
  void aLostPeerAbortsAllAndStaysTheCause() {
    try (Watchdog watchdog = new Watchdog(Duration.ofMinutes(1))) {
      FakePeer sibling = new FakePeer();
      watchdog.add(sibling);
      watchdog.add(peer);
      peer.lost = true;
      assertThatThrownBy(() -> watchdog.await("a stream", () -> false))
          .hasMessageContaining("the peer is gone");
      assertThat(sibling.aborted.getCount()).isZero();
      assertThat(watchdog.fail(new RunFailedException("a consequence")))
          .hasMessageContaining("the peer is gone");
      assertThatThrownBy(() -> watchdog.await("an event", () -> true))
          .hasMessageContaining("the peer is gone");
    }
  }

  @Test
  void workThatEndsBecauseItFailedIsNotTakenAsDone() {
    try (Watchdog watchdog = new Watchdog(Duration.ofMinutes(1))) {
      watchdog.add(peer);
      assertThatThrownBy(() -> watchdog.await("a stream", () -> peer.lost = true))
          .hasMessageContaining("the peer is gone");
    }
  }

  @Test
  void theDeadlineHoldsOnlyWhenThereArePeers() {
    try (Watchdog watchdog = new Watchdog(Duration.ofMillis(1))) {
      long end = System.nanoTime() + 30_000_000;
      watchdog.await("long work", () -> System.nanoTime() > end);
      watchdog.add(peer);
      assertThatThrownBy(() -> watchdog.await("stream gather", () -> false))
          .isInstanceOf(RunFailedException.class)
          .hasMessageContainingAll("timed out", "stream gather");
    }
  }

  @Test
  void aBlockedCallHoldsUpNeitherTheDeadlineNorOtherAbortsButItsOwnTeardownWaits()
      throws InterruptedException {
    List<String> calls = new CopyOnWriteArrayList<>();
    CompletableFuture<Integer> stuck = new CompletableFuture<>();
    try (Watchdog watchdog = new Watchdog(Duration.ofMillis(1))) {
      watchdog.add(peer);
      BlockingCalls blocking = new BlockingCalls(watchdog, () -> {});
      assertThatThrownBy(() -> blocking.call("ncclCommDeregister", stuck::join))
          .hasMessageContainingAll("timed out", "ncclCommDeregister");
      assertThat(peer.aborted.getCount()).isZero();
      blocking.tearDown("ncclCommAbort", () -> calls.add("abort"));
      assertThat(blocking.awaitTeardown(Duration.ofMillis(20))).isFalse();
      stuck.complete(0);
      assertThat(blocking.awaitTeardown(Duration.ofMinutes(1))).isTrue();
      assertThat(calls).containsExactly("abort");
    }
  }

  @Test
  void everyThreadThatCallsNcclSelectsTheRanksCardFirst() throws InterruptedException {
    ThreadLocal<Integer> card = ThreadLocal.withInitial(() -> 0);
    List<Integer> teardowns = new CopyOnWriteArrayList<>();
    try (Watchdog watchdog = new Watchdog(Duration.ofMinutes(1))) {
      BlockingCalls blocking = new BlockingCalls(watchdog, () -> card.set(5));
      assertThat(blocking.call("ncclCommDeregister", card::get)).isEqualTo(5);
      blocking.tearDown("ncclCommAbort", () -> teardowns.add(card.get()));
      blocking.tearDown("ncclCommDestroy", () -> teardowns.add(-1));
      assertThat(blocking.awaitTeardown(Duration.ofMinutes(1))).isTrue();
      assertThat(teardowns).containsExactly(5);
    }
  }

  @Test
  void theWatchdogFreesABlockedLaunch() {
    try (Watchdog watchdog = new Watchdog(Duration.ofMillis(1))) {
      watchdog.add(peer);
      watchdog.guard(
          "Gemm",
          () ->
              assertThat(catchThrowable(() -> peer.aborted.await(30, TimeUnit.SECONDS))).isNull());
      assertThatThrownBy(watchdog::check).hasMessageContainingAll("timed out", "Gemm");
    }
  }
}
