package io.zero4j.offload.disk;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.SplittableRandom;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SwapFileTest {
  private static final DiskSettings SETTINGS = new DiskSettings(5000, 3, Duration.ofSeconds(20));
  private static final int PAGE = SwapFile.PAGE_BYTES;

  @TempDir Path folder;

  @Test
  void pagesStartOutZeroAndComeBackAsWrittenEvenPastTwoGibibytes() {
    try (SwapFile file = new SwapFile(folder, SETTINGS);
        Arena arena = Arena.ofShared()) {
      file.reserve(DataType.UINT8, (1L << 31) + 1);
      Buffer far = file.reserve(DataType.UINT8, 7 * PAGE);
      file.open();
      byte[] bytes = new byte[7 * PAGE];
      new SplittableRandom(1).nextBytes(bytes);
      Buffer from =
          Buffer.wrap(
              arena.allocate(bytes.length, PAGE).copyFrom(MemorySegment.ofArray(bytes)),
              DataType.UINT8);
      Buffer to = Buffer.wrap(arena.allocate(bytes.length, PAGE).fill((byte) 1), DataType.UINT8);
      file.read(far, to).run();
      assertThat(to.segment().toArray(ValueLayout.JAVA_BYTE)).containsOnly(0);
      file.write(from, far).run();
      file.read(far, to).run();
      assertThat(to.segment().toArray(ValueLayout.JAVA_BYTE)).isEqualTo(bytes);
    }
  }

  @Test
  void withoutDirectIoPagesStillComeBack() {
    try (SwapFile file = new SwapFile(folder, SETTINGS);
        Arena arena = Arena.ofShared()) {
      Buffer pages = file.reserve(DataType.UINT8, 3 * PAGE);
      file.open(_ -> false);
      // Direct I/O would refuse memory that starts off a page.
      MemorySegment memory = arena.allocate(3 * PAGE + 1, PAGE).asSlice(1);
      file.write(Buffer.wrap(memory.fill((byte) 7), DataType.UINT8), pages).run();
      file.read(pages, Buffer.wrap(memory.fill((byte) 0), DataType.UINT8)).run();
      assertThat(memory.toArray(ValueLayout.JAVA_BYTE)).containsOnly(7);
    }
  }

  @Test
  void onlyPaddingMayBeOverwrittenUnread() {
    try (SwapFile file = new SwapFile(folder, SETTINGS)) {
      Buffer range = file.reserve(DataType.UINT8, PAGE + 10);
      assertThat(file.sharesPages(range)).isFalse();
      assertThat(file.sharesPages(range.slice(PAGE, 10))).isFalse();
      assertThat(file.sharesPages(range.slice(PAGE, 9))).isTrue();
      assertThat(file.sharesPages(range.slice(1, PAGE - 1))).isTrue();
    }
  }

  @Test
  void aKilledJobsFileIsRemovedAndNoOther() throws IOException {
    Files.createFile(folder.resolve("zero4j-swap-Ab12Cd"));
    Path theirs = Files.createFile(folder.resolve("zero4j-swap-notes.txt"));
    Path alike = Files.writeString(folder.resolve("zero4j-swap-backup"), "kept");
    try (SwapFile file = new SwapFile(folder, SETTINGS)) {
      file.reserve(DataType.FP32, 1);
      file.open();
      assertThat(folder.toFile().listFiles())
          .containsExactlyInAnyOrder(theirs.toFile(), alike.toFile());
    }
  }

  @Test
  void aFolderThatTakesNoFileIsRefused() throws IOException {
    try (SwapFile file = new SwapFile(Files.createFile(folder.resolve("plain")), SETTINGS)) {
      file.reserve(DataType.FP32, 1);
      assertThatThrownBy(file::open)
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("4096 bytes", "plain", "writable");
    }
  }

  @Test
  void requestsAreInFlightTogether() throws IOException {
    CountDownLatch all = new CountDownLatch(SETTINGS.requestsInFlight());
    try (IoQueue requests = new IoQueue("test", SETTINGS)) {
      requests.run(
          SETTINGS.requestsInFlight(),
          _ -> {
            all.countDown();
            await(all);
          });
    }
    assertThat(all.getCount()).isZero();
  }

  @Test
  void aFailedRequestGivesItsCauseAndASilentOneADeadline() {
    try (IoQueue requests = new IoQueue("test", new DiskSettings(PAGE, 2, Duration.ofSeconds(1)))) {
      assertThatThrownBy(
              () ->
                  requests.run(
                      3,
                      _ -> {
                        throw new IOException("No space left on device");
                      }))
          .hasMessage("No space left on device");
      assertThatThrownBy(() -> requests.run(1, _ -> await(new CountDownLatch(1))))
          .hasMessageContaining("did not answer within 1.0 s");
    }
  }

  private static void await(CountDownLatch latch) throws IOException {
    try {
      latch.await();
    } catch (InterruptedException e) {
      throw new IOException(e);
    }
  }
}
