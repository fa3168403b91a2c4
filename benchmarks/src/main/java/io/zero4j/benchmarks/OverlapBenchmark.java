package io.zero4j.benchmarks;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.data.RandomTokens;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.job.RankTrainer;
import io.zero4j.trainer.job.TrainingJob;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import picocli.CommandLine.Command;

/**
 * How much of stage 3's communication runs behind compute, over a link that is slowed on purpose.
 */
@Command(
    name = "overlap",
    description =
        "The share of communication that prefetch hides, on 2 CPU ranks over a simulated link.",
    footer = {"  zero4j bench overlap"})
final class OverlapBenchmark extends Benchmark {
  private static final int RANKS = 2;
  private static final int ROUNDS = 15;
  private static final long UNSLOWED = Long.MAX_VALUE;
  private static final String JOB =
      """
      model: {config: {model_type: "gpt2", vocab_size: 256, n_positions: 128, n_embd: 256, n_layer: 16, n_head: 4}, dropout: 0}
      data: {format: "random", sequence_length: 128}
      train: {steps: 1000}
      train_micro_batch_size_per_gpu: 4
      optimizer: {type: "AdamW"}
      zero_optimization: {
        stage: 3, stage3_max_reuse_distance: 0, reduce_bucket_size: "auto",
        stage3_prefetch_bucket_size: "auto", stage3_param_persistence_threshold: "auto"
      }
      """;

  /** Seconds a step, and what the engine's own stamps make of the overlapped ones. */
  private record Times(
      double compute,
      double link,
      double inLine,
      double overlapped,
      long bytesPerSecond,
      Map<String, Object> report) {}

  @Override
  public Integer call() {
    TrainingJob overlapped = TrainingJob.of(ZeroConfig.parse(JOB), RANKS, false);
    TrainingJob inLine =
        overlapped.with(
            Map.of(
                "zero_optimization.overlap_comm",
                false,
                "zero_optimization.stage3_prefetch_bucket_size",
                0),
            RANKS);
    Times times =
        CpuRanks.run(
                RANKS,
                overlapped.resolved().timeout(),
                location -> measure(location, overlapped, inLine))
            .getFirst();
    sayFormatted(
        """
        GPT-2 of %,d parameters at stage 3 on %d CPU ranks. The link is SIMULATED, at %.0f MB/s.
          a step with the link at full speed  %7.1f ms
          the slowed link's work in a step    %7.1f ms
          a step with nothing overlapped      %7.1f ms
          a step with prefetch and overlap    %7.1f ms
          hidden                              %7.0f%% of the link's work
          exposed, by the run's own summary   %7.1f ms
        """,
        overlapped.model().parameterCount(),
        RANKS,
        times.bytesPerSecond / 1e6,
        1e3 * times.compute,
        1e3 * times.link,
        1e3 * times.inLine,
        1e3 * times.overlapped,
        100 * (1 - (times.overlapped - times.compute) / times.link),
        Objects.requireNonNull(times.report.get("exposed_communication_ms")));
    return 0;
  }

  private static Times measure(RankLocation location, TrainingJob overlapped, TrainingJob inLine) {
    AtomicLong speed = new AtomicLong(UNSLOWED);
    RankLocation slowed =
        new RankLocation(
            location.device(),
            new SlowLink(location.world(), speed::get, new Object()),
            location.ranksPerNode());
    Samples samples = overlapped.samples(new RandomTokens(0, overlapped.model().vocabulary()));
    try (RankTrainer unslowed = new RankTrainer(overlapped, location, samples);
        RankTrainer plain = new RankTrainer(inLine, slowed, samples);
        RankTrainer hiding = new RankTrainer(overlapped, slowed, samples)) {
      // The first pass only lets the JIT settle.
      Stopwatch.alternate(ROUNDS / 3, unslowed::step);
      double compute = Stopwatch.alternate(ROUNDS / 3, unslowed::step)[0];
      long bytes = unslowed.engine().diagnostics().traffic().perRankBytes();
      speed.set(
          Long.parseLong(
              location.share(Long.toString(Math.round(bytes / (compute / 2)))).getFirst()));
      double[] seconds = Stopwatch.alternate(ROUNDS, unslowed::step, plain::step, hiding::step);
      return new Times(
          seconds[0],
          (double) bytes / speed.get(),
          seconds[1],
          seconds[2],
          speed.get(),
          hiding.engine().diagnostics().report());
    }
  }
}
