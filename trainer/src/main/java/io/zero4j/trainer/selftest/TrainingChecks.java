package io.zero4j.trainer.selftest;

import static java.util.Objects.requireNonNull;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.job.RankTrainer;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.output.StepMetrics;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;

/**
 * Trains a small model on all ranks, and holds it to the same batches on one rank. Losses on random
 * tokens say little of a wrong gradient, so the gradients' norms are compared too.
 */
final class TrainingChecks {
  /** One is eager, one is captured, and two are replayed. */
  private static final int STEPS = 4;

  private static final double EXACT = 1e-4;

  /** For losses and norms, with 16-bit activations and with weights and gradients of 8 bits. */
  private static final double QUANTIZED = 0.05;

  /** For the error of a unit's update, as a share of that update. Rounding makes it under 2%. */
  private static final double QUANTIZED_UPDATE = 0.1;

  /** Its update is the gradients' sum, where Adam's would magnify the rounding of small ones. */
  private static final Map<String, Object> SGD =
      Map.of("optimizer.type", "SGD", "optimizer.params.lr", 0.01);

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

  /**
   * What a training gave.
   *
   * @param values the loss and the norm of each step, in turns
   * @param updates how each unit's weights have changed, by its name
   */
  private record Outcome(List<Double> values, Map<String, float[]> updates) {}

  private final Peers peers;
  private final RankLocation location;
  private final Duration timeout;

  private List<Double> expected = List.of();

  TrainingChecks(Peers peers, RankLocation location, Duration timeout) {
    this.peers = peers;
    this.location = location;
    this.timeout = timeout;
  }

  /** Every rank trains alone, so one whose device computes wrongly stands out from the median. */
  CheckResult alone() {
    List<Double> own = train(lone(), Map.of()).values();
    expected =
        own.stream()
            .map(value -> peers.share("one rank's losses", value))
            .map(values -> values.stream().sorted().toList().get((values.size() - 1) / 2))
            .toList();
    return compare(own, expected, EXACT, "the other ranks' devices");
  }

  private RankLocation lone() {
    return new RankLocation(
        location.device(), new SilentCommunicator(Group.world(0, 1)), 1, location.cores());
  }

  CheckResult stage(int stage) {
    Outcome got = train(location, Map.of(ZERO + "stage", stage, ZERO + "overlap_comm", true));
    return compare(got.values(), expected, EXACT, "one rank");
  }

  /**
   * In bf16 where the device has it, which also brings in cuDNN. Gradients that reach the wrong
   * weights keep their norm, and move a loss by less than rounding does, so the weights are
   * compared too. Gradients have 8 bits, since the noise of 4 is as large as a rank's whole part in
   * them.
   */
  CheckResult zeroPlus() {
    Map<String, Object> settings = new HashMap<>(SGD);
    settings.put(ZERO + "stage", 3);
    settings.put(ZERO + "zero_quantized_weights", true);
    settings.put(ZERO + "zero_quantized_gradients", true);
    settings.put(ZERO + "zeropp_gradient_bits", 8);
    // In a longer block, a LayerNorm's weights of 1 would set the scale of far smaller ones.
    settings.put(ZERO + "zeropp_block_size", 32);
    settings.put(
        ZERO + "zero_hpz_partition_size",
        location.ranksPerNode() < peers.size() ? location.ranksPerNode() : 1);
    settings.put("bf16.enabled", "auto");
    Outcome right = train(lone(), SGD);
    Outcome got = train(location, settings);
    CheckResult losses = compare(got.values(), right.values(), QUANTIZED, "one rank");
    if (!losses.passed()) {
      return losses;
    }
    Map<String, Double> errors = new TreeMap<>();
    right
        .updates()
        .forEach(
            (unit, update) ->
                errors.put(unit, distance(requireNonNull(got.updates().get(unit)), update)));
    Map.Entry<String, Double> worst =
        Collections.max(errors.entrySet(), Map.Entry.comparingByValue());
    Optional<String> fault =
        worst.getValue() <= QUANTIZED_UPDATE
            ? Optional.empty()
            : Optional.of(
                String.format(
                    Locale.ROOT,
                    "rank %d has an update of %s that is %.0f%% from one rank's",
                    peers.rank(),
                    worst.getKey(),
                    100 * worst.getValue()));
    return CheckResult.of(
        peers.faults("the updates", fault),
        String.format(
            Locale.ROOT,
            "%s, and the weights' updates within %.1f%%",
            losses.detail(),
            100 * peers.most("the error", worst.getValue())));
  }

  private static double distance(float[] got, float[] right) {
    double apart = 0;
    double size = 0;
    for (int i = 0; i < right.length; i++) {
      apart += Math.pow(got[i] - right[i], 2);
      size += Math.pow(right[i], 2);
    }
    return Math.sqrt(apart / size);
  }

  private Outcome train(RankLocation on, Map<String, Object> settings) {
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
      Map<String, float[]> updates = new TreeMap<>();
      List<Unit> units = job.model().units();
      for (Unit unit : units) {
        updates.put(unit.name(), weights(trainer.engine(), unit));
      }
      for (int step = 0; step < STEPS; step++) {
        StepMetrics metrics = trainer.step();
        values.addAll(List.of(metrics.loss(), metrics.gradientNorm()));
      }
      for (Unit unit : units) {
        float[] update = requireNonNull(updates.get(unit.name()));
        float[] after = weights(trainer.engine(), unit);
        IntStream.range(0, after.length).forEach(i -> update[i] = after[i] - update[i]);
      }
      return new Outcome(values, updates);
    }
  }

  private static float[] weights(Engine engine, Unit unit) {
    long count = unit.parameters().stream().mapToLong(Parameter::elements).sum();
    FloatBuffer all = FloatBuffer.allocate(Math.toIntExact(count));
    unit.parameters().forEach(each -> engine.readWeights(each, (_, values) -> all.put(values)));
    return all.array();
  }

  private CheckResult compare(
      List<Double> got, List<Double> right, double tolerance, String reference) {
    double[] errors =
        IntStream.range(0, got.size())
            .mapToDouble(i -> Math.abs(got.get(i) / right.get(i) - 1))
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
                        right.get(i),
                        reference))
            .findFirst();
    return CheckResult.of(
        peers.faults("the losses", fault),
        String.format(
            Locale.ROOT,
            "losses and gradient norms of %d steps are within %.0e of %s",
            STEPS,
            peers.most("the error", Arrays.stream(errors).max().orElseThrow()),
            reference));
  }
}
