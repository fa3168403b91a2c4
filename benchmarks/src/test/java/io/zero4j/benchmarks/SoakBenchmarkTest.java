package io.zero4j.benchmarks;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import picocli.CommandLine;

class SoakBenchmarkTest {
  private static double growth(IntToDoubleFunction reading) {
    return new SoakBenchmark.Series(
            "figure", 0, IntStream.range(0, 20).mapToDouble(reading).boxed().toList())
        .growth();
  }

  @Test
  void aLeakIsGrowthButWarmingUpAndPeaksAreNot() {
    assertThat(growth(i -> i)).isEqualTo(12);
    assertThat(growth(i -> Math.min(i, 4))).isZero();
    assertThat(growth(i -> i >= 18 ? 50 : 7)).isZero();
  }

  /** So short a run is still warming up, so its verdict may go either way. */
  @Test
  void aRunGivesItsReadingsAndAVerdict() {
    StringWriter out = new StringWriter();
    new CommandLine(new SoakBenchmark())
        .setOut(new PrintWriter(out))
        .setErr(new PrintWriter(out))
        .execute(
            "--device", "CPU", "--steps", "20", "--ranks", "2", "--set", "train.save_every=10");
    assertThat(out.toString())
        .contains(
            "heap MiB", "native MiB", "threads", "open files", "after warm-up", "over 20 steps")
        .containsPattern("(?m)^ +20( +-?[\\d.]+){4}$");
  }
}
