package io.zero4j.benchmarks.peers;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Map;
import java.util.OptionalDouble;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class PeersBenchmarkTest {
  private static final Map<String, String> MODEL = Map.of("preset", "gpt2-124m");
  private static final PeerJob TWO_RANKS =
      new PeerJob("two", MODEL, 1, 8, 3, PeerJob.Kind.TWO_RANKS);
  private static final PeerJob PLAIN = new PeerJob("one", MODEL, 1, 8, 3, PeerJob.Kind.PLAIN);

  @TempDir Path folder;

  private Path script(String text) throws IOException {
    Path file = Files.writeString(folder.resolve("script"), "#!/bin/sh\n" + text + "\n");
    return Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwx------"));
  }

  /** With a shell script in Python's place. */
  private Timing peer(String text) throws IOException, InterruptedException {
    String python = script("echo ready; read turn; " + text).toString();
    try (LoggedRun run =
        new PyTorchRuns(TWO_RANKS, "{}", folder, python, folder).prepare(Variant.EAGER)) {
      PyTorchRuns.awaitIdle(run);
      assertThat(folder.resolve("eager.log")).hasContent("ready\nready");
      return PyTorchRuns.time(Variant.EAGER, run);
    }
  }

  private static Timing timing(String entrant, double millis, long bytes) {
    return new Timing(entrant, "", millis, bytes, OptionalDouble.empty());
  }

  @Test
  void allRanksWaitTheirTurnAndAreShownTheSameOneCard() throws Exception {
    assertThat(
            peer("echo '{\"step_ms\": 2, \"version\": \"on '$CUDA_VISIBLE_DEVICES'\"}'").software())
        .matches("PyTorch on [^, ]+");
    assertThat(LoggedRun.firstCard("3,1")).isEqualTo("3");
  }

  @Test
  void anEarlierRunsFiguresNeverStandIn() throws Exception {
    assertThat(peer("echo '{\"step_ms\": 2}'").stepMillis()).isEqualTo(2);
    assertThatThrownBy(() -> peer("true")).hasMessageContaining("gave no figures");
    assertThatThrownBy(() -> new Zero4jRuns(PLAIN, folder).baseline(script("true")))
        .hasMessageContaining("the baseline run gave no figures");
  }

  @Test
  void aRankThatFailsEndsTheRunThoughTheOtherHangs() {
    assertThatThrownBy(() -> peer("[ $RANK = 1 ] || exec sleep 600; echo out of memory; exit 1"))
        .hasMessageContaining("the eager run failed (out of memory)");
  }

  @Test
  void theFastestVariantsBestRunCountsAndWhatWasLeftOutIsSaid() throws IOException {
    PeerResults peerResults = new PeerResults(PLAIN, new Zero4jRuns(PLAIN, folder).workload(), 989);
    peerResults.add(timing("eager", 45, 400));
    peerResults.add(timing("graph", 6, 200));
    peerResults.add(timing("graph", 7, 200));
    peerResults.add(timing("compiled", 40, 300));
    peerResults.add(timing(Timing.OURS, 4, 100));
    peerResults.add(timing(Timing.BASELINE, 3.2, 90));

    assertThat(peerResults.table())
        .contains(
            "1.50 times as fast as PyTorch's fastest variant, graph, in 0.50 of its memory; not timed: unsharded",
            "against the baseline: +25.0% step time, +10 bytes");
  }

  @Test
  void packedRowsAreComparedByRealTokens() throws IOException {
    PeerJob packed = new PeerJob("packed", MODEL, 1, 1024, 3, PeerJob.Kind.PACKED);
    PeerResults peerResults =
        new PeerResults(packed, new Zero4jRuns(packed, folder).workload(), 989);
    peerResults.add(new Timing(Timing.OURS, "", 10, 100, OptionalDouble.empty(), 0.1));
    peerResults.add(new Timing(Timing.BASELINE, "old", 5, 100, OptionalDouble.empty(), 0.9));

    assertThat(peerResults.table()).contains("4.50 times the real tokens a second of old without");
    // A line's keys and marks are 29 characters, and its end stands for the last token.
    assertThat(Files.size(folder.resolve("records.jsonl")) / 4000.0 - 29)
        .isCloseTo(1024 * (1 - ShortRecords.padding(1024)), within(1.5));
  }

  @Test
  void aRunThatSkippedAnUpdateDoesNotCount() throws IOException {
    Path metrics = folder.resolve("metrics.jsonl");
    Files.writeString(metrics, "{\"step_ms\": 3, \"skipped\": false}\n");
    assertThat(Zero4jRuns.stepMillis(metrics)).containsExactly(3.0);
    Files.writeString(metrics, "{\"step_ms\": 3, \"skipped\": true}\n");
    assertThatThrownBy(() -> Zero4jRuns.stepMillis(metrics))
        .hasMessageContaining("skipped an update");
  }
}
