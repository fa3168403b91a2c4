package io.zero4j.benchmarks;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.trainer.JobFiles;
import io.zero4j.trainer.data.RandomTokens;
import io.zero4j.trainer.job.RankTrainer;
import io.zero4j.trainer.job.TrainingJob;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** Where a step's time goes. Ops run one at a time here, so that each has the device to itself. */
@Command(
    name = "profile",
    description = "One step of a job on one rank by op, each beside the device's limit for it.",
    footer = {
      "  zero4j bench profile examples/gpt2-124m.json --set train_micro_batch_size_per_gpu=16"
    })
final class ProfileBenchmark extends Benchmark {
  private static final int STEPS = 8;

  /** The tensor cores' nominal rates. */
  private static final int FP8_OVER_BF16 = 2;

  private static final Map<String, Object> ONE_BY_ONE =
      Map.of(
          "runtime.trace",
          true,
          "zero_optimization.overlap_comm",
          false,
          "zero_optimization.stage3_prefetch_bucket_size",
          0);

  @Mixin private JobFiles files = new JobFiles();

  @Mixin private BenchDevice where = new BenchDevice();

  /** All calls of one op in a step; times are microseconds. */
  private record Row(
      String op,
      int calls,
      double taken,
      double leastForFlops,
      double leastForBytes,
      double least) {
    Row plus(Row other) {
      return new Row(
          op,
          calls + other.calls,
          taken + other.taken,
          leastForFlops + other.leastForFlops,
          leastForBytes + other.leastForBytes,
          least + other.least);
    }

    @Override
    public String toString() {
      return String.format(
          Locale.ROOT,
          "%-20s %6d %10.2f %10.2f %7.0f%%  %s",
          op,
          calls,
          taken / 1e3,
          least / 1e3,
          100 * least / taken,
          leastForFlops > leastForBytes ? "arithmetic" : "memory");
    }
  }

  @Override
  public Integer call() {
    ZeroConfig config = files.read();
    where.withLocation(
        hardware -> TrainingJob.of(config, 1, hardware.isGpu()).with(ONE_BY_ONE, 1), this::profile);
    return 0;
  }

  private void profile(TrainingJob job, RankLocation location) {
    Roofline roofline = Roofline.measure(location.device(), job.type());
    List<Row> rows = rows(trace(job, location), roofline);
    sayFormatted(
        "On %s, which copies at %.0f GB/s and multiplies at %.2f TFLOP/s:%n%-20s %6s %10s %10s %8s  %s",
        location.device().description(),
        roofline.bytesPerSecond() / 1e9,
        roofline.flopsPerSecond() / 1e12,
        "op",
        "calls",
        "ms",
        "limit ms",
        "reached",
        "bound by");
    rows.forEach(this::say);
    say(rows.stream().reduce(new Row("all", 0, 0, 0, 0, 0), Row::plus));
  }

  private static JsonNode trace(TrainingJob job, RankLocation location) {
    try (RankTrainer trainer =
        new RankTrainer(
            job, location, job.samples(new RandomTokens(0, job.model().vocabulary())))) {
      for (int step = 0; step < STEPS; step++) {
        trainer.step();
      }
      return new ObjectMapper().readTree(trainer.engine().diagnostics().trace());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static List<Row> rows(JsonNode trace, Roofline roofline) {
    Map<String, Row> rows = new HashMap<>();
    for (JsonNode event : trace.path("traceEvents")) {
      if (event.at("/args/step").asInt() == STEPS) {
        String op = event.path("name").asText();
        double rate =
            roofline.flopsPerSecond() * (op.startsWith(Gemm.FP8_NAME) ? FP8_OVER_BF16 : 1);
        double forFlops = 1e6 * event.at("/args/flops").asDouble() / rate;
        double forBytes =
            1e6
                * (event.at("/args/bytes").asDouble() + event.at("/args/reread_bytes").asDouble())
                / roofline.bytesPerSecond();
        rows.merge(
            op,
            new Row(
                op,
                1,
                event.path("dur").asDouble(),
                forFlops,
                forBytes,
                Math.max(forFlops, forBytes)),
            Row::plus);
      }
    }
    return rows.values().stream()
        .sorted(Comparator.comparingDouble(Row::taken).reversed())
        .toList();
  }
}
