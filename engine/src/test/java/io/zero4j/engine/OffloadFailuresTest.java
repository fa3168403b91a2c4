package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class OffloadFailuresTest {
  private static final String NVME = "device: \"nvme\"";

  @TempDir Path folder;

  private Trial onDisk(Trial trial, int ranks, Path where) {
    return Offloaded.to(trial, ranks, NVME, NVME + ", max_in_cpu: 0", where);
  }

  @Test
  void aMissingFolderIsRefused() {
    assertThatThrownBy(() -> onDisk(Offloaded.plain(3, 2), 2, folder.resolve("absent")).loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("nvme_path", "absent", "not a folder");
  }

  @Test
  void aFolderIsCheckedEvenIfAllWeightsStayInHostMemory() {
    Trial trial = Offloaded.plain(3, 1).steps(1);
    assertThatThrownBy(
            () -> Offloaded.to(trial, 1, "device: \"none\"", NVME, folder.resolve("absent")).loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("nvme_path", "absent", "not a folder");
    Offloaded.to(trial, 1, "device: \"none\"", NVME, folder).loop();
    assertThat(folder).isEmptyDirectory();
  }

  @ParameterizedTest
  @CsvSource({"cpu, host memory", "nvme, nvme_path"})
  void moreThanThereIsIsRefusedWithTheNumbers(String device, String place) {
    long[] sizes = new long[256];
    Arrays.fill(sizes, 1L << 36);
    Trial huge = new Trial(Toy.chain(sizes), 3, 2);
    String block = "device: \"" + device + "\"";
    assertThatThrownBy(() -> Offloaded.to(huge, 2, block, block, folder).loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageMatching("offloading needs \\d+ bytes .* but only \\d+ bytes .* is free: .*")
        .hasMessageContaining(place);
  }

  @Test
  void swapFilesOnATmpfsCountAsHostMemory() throws IOException {
    Path shared = Path.of("/dev/shm");
    assumeTrue(Files.isDirectory(shared) && Files.getFileStore(shared).type().equals("tmpfs"));
    Path memory = Files.createTempDirectory(shared, "zero4j-test-");
    try {
      // The buffers fit and the files do not, however much is free.
      long[] sizes = new long[Math.toIntExact(HostMemory.freeBytes() >> 26) + 1];
      Arrays.fill(sizes, 1 << 24);
      Trial large = new Trial(Toy.chain(sizes), 3, 1);
      assertThatThrownBy(() -> onDisk(large, 1, memory).loop())
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("of host memory", "file system in memory");
      History expected = Offloaded.plain(3, 1).program();
      assertThat(onDisk(Offloaded.plain(3, 1), 1, memory).program()).isEqualTo(expected);
    } finally {
      Files.delete(memory);
    }
  }

  @Test
  void memoryThatOneRankCannotPinEndsAllAndUnpinnedStateGetsBy() {
    History expected = Offloaded.plain(3, 2).loop();
    Function<String, Trial> pinning =
        block ->
            Offloaded.to(Offloaded.plain(3, 2), 2, block, block, folder)
                .location(
                    location ->
                        pinningAtMost(
                            location.world().rank() == 1 ? 200_000 : Long.MAX_VALUE, location));
    assertThatThrownBy(() -> pinning.apply("device: \"cpu\", buffer_count: 2").loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("cannot pin");
    assertThat(pinning.apply("device: \"cpu\", buffer_count: 2, pin_memory: false").loop())
        .isEqualTo(expected);
  }

  @Test
  void aSnapshotThatCannotBePinnedPassesThroughASmallerWindow() {
    Trial trial = Offloaded.plain(3, 1).location(location -> pinningAtMost(40_000, location));
    trial.onEngines(
        (engine, rank) -> {
          trial.step(engine, 0, rank);
          assertThat(engine.checkpoints().reserve()).isLessThan(40_000);
          engine.save(folder, Map.of());
          History first = History.of(engine, trial.toy(), List.of(trial.step(engine, 1, rank)));
          engine.load(folder);
          return assertThat(History.of(engine, trial.toy(), List.of(trial.step(engine, 1, rank))))
              .isEqualTo(first);
        });
  }

  /** A site whose device refuses a larger pinned allocation, as a GPU's driver may. */
  private static RankLocation pinningAtMost(long bytes, RankLocation location) {
    InvocationHandler handler =
        (_, method, arguments) -> {
          if (method.getName().equals("allocate")
              && arguments[0] == Placement.PINNED
              && (long) arguments[1] > bytes) {
            throw new BadInputException("cannot pin " + arguments[1] + " bytes");
          }
          return method.invoke(location.device(), arguments);
        };
    Device device =
        (Device)
            Proxy.newProxyInstance(
                Device.class.getClassLoader(), new Class<?>[] {Device.class}, handler);
    return new RankLocation(device, location.world(), location.ranksPerNode());
  }

  @Test
  void aFileThatIsCutShortStopsEveryRankWithTheCause() {
    Trial trial = onDisk(Offloaded.plain(3, 2).steps(6), 2, folder);
    assertThatThrownBy(
            () -> trial.program((engine, step) -> cutOneFileAfterStepThree(engine, step)))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("cannot read the swap file in " + folder, "it ends before byte");
    assertThat(openSwapFiles()).isEmpty();
  }

  private void cutOneFileAfterStepThree(Engine engine, int step) {
    engine.diagnostics().report();
    if (step == 2) {
      try (RandomAccessFile file =
          new RandomAccessFile(openSwapFiles().getFirst().toFile(), "rw")) {
        file.setLength(0);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  @Test
  void twoJobsShareAFolderAndLeaveNothingBehind() {
    Trial trial = Offloaded.plain(3, 1);
    History expected = trial.program();
    onDisk(trial, 1, folder);
    History outer =
        trial.program(
            (_, step) -> {
              if (step == 1) {
                assertThat(trial.program()).isEqualTo(expected);
                assertThat(openSwapFiles()).hasSize(1);
                assertThat(folder).isEmptyDirectory();
              }
            });
    assertThat(outer).isEqualTo(expected);
    assertThat(openSwapFiles()).isEmpty();
  }

  /** Swap files have no names, so they are found among this process's descriptors. */
  private List<Path> openSwapFiles() {
    List<Path> found = new ArrayList<>();
    try (DirectoryStream<Path> descriptors = Files.newDirectoryStream(Path.of("/proc/self/fd"))) {
      descriptors.forEach(
          descriptor -> {
            if (pointsIntoFolder(descriptor)) {
              found.add(descriptor);
            }
          });
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return found;
  }

  private boolean pointsIntoFolder(Path descriptor) {
    try {
      return Files.readSymbolicLink(descriptor).startsWith(folder.toRealPath());
    } catch (IOException closedMeanwhile) {
      return false;
    }
  }
}
