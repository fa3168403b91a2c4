package io.zero4j.trainer.selftest;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Site;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.job.RankTrainer;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.output.StepMetrics;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Trains a small model on all ranks, and holds it to the same batches on one rank. Losses on random
 * tokens say little of a wrong gradient, so the gradients' norms are compared too.
 */
final class TrainingChecks {
  /** One is eager, one is captured, and two are replayed. */
  private static final int STEPS = 4;

  private static final double EXACT = 1e-4;

  /** Rounding gradients to 4 bits adds some 3% to their norm, and across nodes it is done twice. */
  private static final double QUANTIZED = 0.15;

  private static final String ZERO = "zero_optimization.";
  private static final String JOB =
      """
      model: {dropout: 0, config: {model_type: "gpt2", vocab_size: 64, n_positions: 16,
                                   n_embd: 32, n_layer: 2, n_head: 2}}
      data: {format: "random", sequence_length: 16}
      train: {steps: 4, seed: 1, export: false}
      optimizer: {type: "AdamW", params: {lr: 0.001}}
      zero_optimization: {stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0}
      """;

  private final Peers peers;
  private final Site site;
  private final Duration timeout;

  /** The loss and the norm of each step, in turns. */
  private List<Double> expected = List.of();

  TrainingChecks(Peers peers, Site site, Duration timeout) {
    this.peers = peers;
    this.site = site;
    this.timeout = timeout;
  }

  /** Every rank trains alone, so one whose device computes wrongly stands out from the median. */
  Finding alone() {
    Site lone = new Site(site.device(), new SilentCommunicator(Group.world(0, 1)), 1, site.cores());
    List<Double> own = train(lone, Map.of());
    expected =
        own.stream()
            .map(value -> peers.share("one rank's losses", value))
            .map(values -> values.stream().sorted().toList().get((values.size() - 1) / 2))
            .toList();
    return compare(own, EXACT, "the other ranks' devices");
  }

  Finding stage(int stage) {
    return compare(
        train(site, Map.of(ZERO + "stage", stage, ZERO + "overlap_comm", true)), EXACT, "one rank");
  }

  /** In bf16 where the device has it, which also brings in cuDNN. */
  Finding zeroPlus() {
    Map<String, Object> settings =
        Map.of(
            ZERO + "stage",
            3,
            ZERO + "zero_quantized_weights",
            true,
            ZERO + "zero_quantized_gradients",
            true,
            ZERO + "zero_hpz_partition_size",
            site.ranksPerNode() < peers.size() ? site.ranksPerNode() : 1,
            "bf16.enabled",
            "auto");
    return compare(train(site, settings), QUANTIZED, "one rank");
  }

  private List<Double> train(Site on, Map<String, Object> settings) {
    int ranks = on.world().size();
    ZeroConfig.Builder config =
        ZeroConfig.parse(JOB).toBuilder()
            .set("train_micro_batch_size_per_gpu", peers.size() / ranks)
            .set("runtime.timeout_seconds", timeout.toSeconds());
    settings.forEach(config::set);
    TrainingJob job = TrainingJob.of(config.build(), ranks, on.device().kind() == Device.Kind.CUDA);
    List<Double> values = new ArrayList<>();
    try (Corpus data = job.openData();
        RankTrainer trainer = new RankTrainer(job, on, data.samples())) {
      for (int step = 0; step < STEPS; step++) {
        StepMetrics metrics = trainer.step();
        values.addAll(List.of(metrics.loss(), metrics.gradientNorm()));
      }
    }
    return values;
  }

  private Finding compare(List<Double> got, double tolerance, String reference) {
    double[] errors =
        IntStream.range(0, got.size())
            .mapToDouble(i -> Math.abs(got.get(i) / expected.get(i) - 1))
            .toArray();
    Optional<String> fault =
        IntStream.range(0, errors.length)
            .filter(i -> Double.isNaN(errors[i]) || errors[i] > tolerance)
            .mapToObj(
                i ->
                    String.format(
                        Locale.ROOT,
                        "rank %d has a %s of %.6g at step %d, against %.6g from %s",
                        peers.rank(),
                        i % 2 == 0 ? "loss" : "gradient norm",
                        got.get(i),
                        i / 2 + 1,
                        expected.get(i),
                        reference))
            .findFirst();
    return Finding.of(
        peers.faults("the losses", fault),
        String.format(
            Locale.ROOT,
            "losses and gradient norms of %d steps are within %.0e of %s",
            STEPS,
            peers.most("the error", Arrays.stream(errors).max().orElseThrow()),
            reference));
  }
}
