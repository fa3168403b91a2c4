package io.zero4j.trainer.launch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cluster.ProcessGroup;
import io.zero4j.runtime.device.GpuBackend;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RankProcessesTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  @TempDir Path folder;

  /** A rank that notes its process, meets the others, and then does as it is told. */
  static final class Rank {
    public static void main(String[] arguments) throws Exception {
      RankProcesses.Child child = RankProcesses.child().orElseThrow();
      child.dieWithParent();
      LaunchEnvironment launch = LaunchEnvironment.detect(System.getenv()).orElseThrow();
      // Joining asks a back end for its cards alone.
      Object gpus =
          Proxy.newProxyInstance(
              GpuBackend.class.getClassLoader(),
              new Class<?>[] {GpuBackend.class},
              (_, _, _) -> List.of("GPU-0", "GPU-1"));
      ProcessGroup member = ProcessGroup.join(launch, Optional.of((GpuBackend) gpus), PATIENCE);
      String id = member.share("an id", ProcessHandle.current().pid() + "").getFirst();
      Files.write(
          child.output().resolve("rank" + launch.rank()),
          List.of(id, child.folder().path().toString()));
      if (launch.rank() == 1 && arguments[0].equals("refuse")) {
        child.folder().publishFailure(Failure.of(new BadInputException("the first cause")));
        child.folder().publishFailure(Failure.of(new RunFailedException("a later one")));
        System.exit(Failure.RUN_FAILED);
      } else if (launch.rank() == 1 && arguments[0].equals("crash")) {
        Runtime.getRuntime().halt(134);
      } else if (!arguments[0].equals("succeed")) {
        Thread.sleep(PATIENCE.multipliedBy(2));
      }
      member.close();
    }
  }

  /** A parent that dies without any cleaning up, once its rank is running. */
  static final class DyingParent {
    public static void main(String[] arguments) throws Exception {
      Thread.startVirtualThread(() -> run("hang", Path.of(arguments[0]), 1));
      while (Path.of(arguments[0], "rank0").toFile().length() == 0) {
        Thread.sleep(20);
      }
      Runtime.getRuntime().halt(0);
    }
  }

  @Test
  void ranksShareTheIdAndLeaveNothingBehind() throws IOException {
    run("succeed", folder, 2);
    assertThat(notes(1)).isEqualTo(notes(0));
    assertThat(Path.of(notes(0).get(1))).doesNotExist();
  }

  @Test
  void theFirstFailureEndsTheOthersAndKeepsItsStatus() throws IOException {
    assertThatThrownBy(() -> run("refuse", folder, 2))
        .isInstanceOf(BadInputException.class)
        .hasMessage("the first cause");
    assertThat(ProcessHandle.of(Long.parseLong(notes(1).getFirst()))).isEmpty();
  }

  @Test
  void aCrashNamesItsRank() {
    assertThatThrownBy(() -> run("crash", folder, 2))
        .isInstanceOf(RunFailedException.class)
        .hasMessage("rank 1 ended with status 134");
  }

  @Test
  void ranksDieWithTheirParent() throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    ProcessBuilder parent =
        new ProcessBuilder(
            java,
            "-cp",
            System.getProperty("java.class.path"),
            DyingParent.class.getName(),
            folder.toString());
    // The rank shares its parent's output, so cat ends only when both are gone.
    Process cat =
        ProcessBuilder.startPipeline(List.of(parent, new ProcessBuilder("cat"))).getLast();
    assertThat(cat.waitFor(PATIENCE)).isTrue();
    assertThat(Path.of(notes(0).get(1))).doesNotExist();
  }

  private static void run(String behaviour, Path notes, int ranks) {
    RankProcesses.run(Rank.class, List.of(behaviour), ranks, notes, false);
  }

  private List<String> notes(int rank) throws IOException {
    return Files.readAllLines(folder.resolve("rank" + rank));
  }
}
