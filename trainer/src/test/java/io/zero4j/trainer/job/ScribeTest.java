package io.zero4j.trainer.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.RunFailedException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 30, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ScribeTest {
  private static final RunFailedException FULL = new RunFailedException("the disk is full");

  private static void fail() {
    throw FULL;
  }

  @Test
  void theCallerGoesOnWhileAPieceIsWrittenAndClosingWaitsForAll() {
    List<String> lines = new ArrayList<>();
    Semaphore disk = new Semaphore(0);
    try (Scribe scribe = new Scribe()) {
      scribe.write(
          () -> {
            disk.acquireUninterruptibly();
            lines.add("first");
          });
      assertThat(lines).isEmpty();
      disk.release();
      scribe.write(() -> lines.add("second"));
    }
    assertThat(lines).containsExactly("first", "second");
  }

  @Test
  void aFailureStopsTheNextPieceAndIsThrownOnce() {
    List<String> lines = new ArrayList<>();
    try (Scribe scribe = new Scribe()) {
      scribe.write(ScribeTest::fail);
      assertThatThrownBy(() -> scribe.write(() -> lines.add("second"))).isSameAs(FULL);
    }
    assertThat(lines).isEmpty();
  }

  @Test
  void theLastPiecesFailureIsThrownByClosing() {
    Scribe scribe = new Scribe();
    scribe.write(ScribeTest::fail);
    assertThatThrownBy(scribe::close).isSameAs(FULL);
  }
}
