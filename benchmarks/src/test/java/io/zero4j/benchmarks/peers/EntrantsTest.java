package io.zero4j.benchmarks.peers;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class EntrantsTest {
  private static final Contest TWO_RANKS =
      new Contest("two", Map.of("preset", "gpt2-124m"), 1, 8, Contest.Kind.TWO_RANKS);

  @TempDir Path folder;

  /** With a shell script in Python's place. */
  private Entrants entrants(String script) throws IOException {
    Path python = Files.writeString(folder.resolve("python"), "#!/bin/sh\n" + script + "\n");
    Files.setPosixFilePermissions(python, PosixFilePermissions.fromString("rwx------"));
    return new Entrants(TWO_RANKS, folder, python.toString());
  }

  @Test
  void allRanksAreShownTheSameOneCard() throws Exception {
    Entrants entrants =
        entrants("echo '{\"step_ms\": 2, \"version\": \"on '$CUDA_VISIBLE_DEVICES'\"}'");
    assertThat(entrants.peer(false).name()).matches("PyTorch on [^, ]+ eager");
    assertThat(Entrants.firstCard("3,1")).isEqualTo("3");
  }

  @Test
  void anEarlierRunsFiguresNeverStandIn() throws Exception {
    assertThat(entrants("echo '{\"step_ms\": 2}'").peer(false).stepMillis()).isEqualTo(2);
    assertThatThrownBy(() -> entrants("true").peer(false)).hasMessageContaining("gave no figures");
  }

  @Test
  void aRunThatSkippedAnUpdateDoesNotCount() throws IOException {
    Path metrics = folder.resolve("metrics.jsonl");
    Files.writeString(metrics, "{\"step_ms\": 3, \"skipped\": false}\n");
    assertThat(Entrants.stepMillis(metrics)).containsExactly(3.0);
    Files.writeString(metrics, "{\"step_ms\": 3, \"skipped\": true}\n");
    assertThatThrownBy(() -> Entrants.stepMillis(metrics))
        .hasMessageContaining("skipped an update");
  }
}
