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

class SupervisorTest {
  private static final class FakePeer implements Supervisor.Peer {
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
    try (Supervisor supervisor = new Supervisor(Duration.ofMinutes(1))) {
      FakePeer sibling = new FakePeer();
      supervisor.add(sibling);
      supervisor.add(peer);
      peer.lost = true;
      assertThatThrownBy(() -> supervisor.await("a stream", () -> false))
          .hasMessageContaining("the peer is gone");
      assertThat(sibling.aborted.getCount()).isZero();
      assertThat(supervisor.fail(new RunFailedException("a consequence")))
          .hasMessageContaining("the peer is gone");
      assertThatThrownBy(() -> supervisor.await("an event", () -> true))
          .hasMessageContaining("the peer is gone");
    }
  }

  @Test
  void workThatEndsBecauseItFailedIsNotTakenAsDone() {
    try (Supervisor supervisor = new Supervisor(Duration.ofMinutes(1))) {
      supervisor.add(peer);
      assertThatThrownBy(() -> supervisor.await("a stream", () -> peer.lost = true))
          .hasMessageContaining("the peer is gone");
    }
  }

  @Test
  void theDeadlineHoldsOnlyWhenThereArePeers() {
    try (Supervisor supervisor = new Supervisor(Duration.ofMillis(1))) {
      long end = System.nanoTime() + 30_000_000;
      supervisor.await("long work", () -> System.nanoTime() > end);
      supervisor.add(peer);
      assertThatThrownBy(() -> supervisor.await("stream gather", () -> false))
          .isInstanceOf(RunFailedException.class)
          .hasMessageContainingAll("timed out", "stream gather");
    }
  }

  @Test
  void aBlockedCallHoldsUpNeitherTheDeadlineNorOtherAbortsButItsOwnTeardownWaits()
      throws InterruptedException {
    List<String> calls = new CopyOnWriteArrayList<>();
    CompletableFuture<Integer> stuck = new CompletableFuture<>();
    try (Supervisor supervisor = new Supervisor(Duration.ofMillis(1))) {
      supervisor.add(peer);
      BlockingCalls blocking = new BlockingCalls(supervisor, () -> {});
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
    try (Supervisor supervisor = new Supervisor(Duration.ofMinutes(1))) {
      BlockingCalls blocking = new BlockingCalls(supervisor, () -> card.set(5));
      assertThat(blocking.call("ncclCommDeregister", card::get)).isEqualTo(5);
      blocking.tearDown("ncclCommAbort", () -> teardowns.add(card.get()));
      blocking.tearDown("ncclCommDestroy", () -> teardowns.add(-1));
      assertThat(blocking.awaitTeardown(Duration.ofMinutes(1))).isTrue();
      assertThat(teardowns).containsExactly(5);
    }
  }

  @Test
  void theWatchdogFreesABlockedLaunch() {
    try (Supervisor supervisor = new Supervisor(Duration.ofMillis(1))) {
      supervisor.add(peer);
      supervisor.guard(
          "Gemm",
          () ->
              assertThat(catchThrowable(() -> peer.aborted.await(30, TimeUnit.SECONDS))).isNull());
      assertThatThrownBy(supervisor::check).hasMessageContainingAll("timed out", "Gemm");
    }
  }
}
