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
class AsyncWriterTest {
  private static final RunFailedException FULL = new RunFailedException("the disk is full");

  private static void fail() {
    throw FULL;
  }

  @Test
  void theCallerGoesOnWhileAPieceIsWrittenAndClosingWaitsForAll() {
    List<String> lines = new ArrayList<>();
    Semaphore disk = new Semaphore(0);
    try (AsyncWriter asyncWriter = new AsyncWriter()) {
      asyncWriter.write(
          () -> {
            disk.acquireUninterruptibly();
            lines.add("first");
          });
      assertThat(lines).isEmpty();
      disk.release();
      asyncWriter.write(() -> lines.add("second"));
    }
    assertThat(lines).containsExactly("first", "second");
  }

  @Test
  void aFailureStopsTheNextPieceAndIsThrownOnce() {
    List<String> lines = new ArrayList<>();
    try (AsyncWriter asyncWriter = new AsyncWriter()) {
      asyncWriter.write(AsyncWriterTest::fail);
      assertThatThrownBy(() -> asyncWriter.write(() -> lines.add("second"))).isSameAs(FULL);
    }
    assertThat(lines).isEmpty();
  }

  @Test
  void theLastPiecesFailureIsThrownByClosing() {
    AsyncWriter asyncWriter = new AsyncWriter();
    asyncWriter.write(AsyncWriterTest::fail);
    assertThatThrownBy(asyncWriter::close).isSameAs(FULL);
  }
}
