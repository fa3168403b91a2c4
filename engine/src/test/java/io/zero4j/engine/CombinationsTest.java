package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Every pair of stage, precision, store, schedule and exchange that can be had together trains
 * rightly.
 */
class CombinationsTest {
  /**
   * One value of a factor.
   *
   * @param keys of {@code zero_optimization}
   * @param tolerance the error that it may add, against an exact run in fp64
   */
  private record Choice(String name, int leastStage, String keys, double tolerance) {
    @Override
    public String toString() {
      return name;
    }
  }

  private static final int RANKS = 4;
  private static final String QWZ = "zero_quantized_weights: true, ";
  private static final String HPZ = "zero_hpz_partition_size: 2, ";
  private static final String QGZ = "zero_quantized_gradients: true, ";
  private static final String LOCO = "zeropp_loco_param: {err_beta: 0.8, reset_T: 4}, ";
  private static final String INT8_FROZEN = "zero_quantized_nontrainable_weights: true, ";
  private static final String OVERLAP = "overlap_comm: true, ";
  private static final Choice IN_LINE =
      new Choice("in line", 0, "overlap_comm: false, stage3_prefetch_bucket_size: 0, ", 0);
  private static final Choice GRAPHS = new Choice("graphs", 0, OVERLAP, 0);

  private static final List<List<Choice>> FACTORS =
      List.of(
          IntStream.rangeClosed(0, 3)
              .mapToObj(stage -> new Choice("stage " + stage, stage, "", 0))
              .toList(),
          List.of(
              new Choice("fp32", 0, "", 2e-5),
              new Choice("bf16", 0, "", 0.02),
              new Choice("fp16", 0, "", 0.005)),
          List.of(
              new Choice("device", 0, "", 0),
              new Choice("optimizer on host", 1, offload("optimizer", "cpu"), 0),
              new Choice("optimizer on disk", 1, offload("optimizer", "nvme"), 0),
              new Choice(
                  "all on host", 3, offload("optimizer", "cpu") + offload("param", "cpu"), 0),
              new Choice(
                  "all on disk", 3, offload("optimizer", "nvme") + offload("param", "nvme"), 0)),
          List.of(IN_LINE, new Choice("streams", 0, OVERLAP, 0), GRAPHS),
          List.of(
              new Choice("plain", 0, "", 0),
              new Choice("hybrid", 1, "mics_shard_size: 2, ", 0),
              new Choice("hierarchical", 1, "mics_hierarchical_params_gather: true, ", 0),
              new Choice("hpZ", 3, HPZ, 0),
              new Choice("qwZ", 3, QWZ, 0.03),
              new Choice("int8 frozen", 3, INT8_FROZEN, 0.03),
              new Choice("qgZ", 2, QGZ, 0.04),
              new Choice("qgZ with LoCo", 2, QGZ + LOCO, 0.04),
              new Choice("hybrid, quantized", 3, "mics_shard_size: 2, " + QWZ + QGZ, 0.05),
              new Choice("all modes", 3, QWZ + HPZ + QGZ + LOCO + INT8_FROZEN, 0.05)));

  private static String offload(String what, String device) {
    return "offload_"
        + what
        + ": {device: \""
        + device
        + (device.equals("nvme") ? "\", nvme_path: \"FOLDER" : "")
        + "\"}, ";
  }

  /** Takes, until none is left, the combination with the most pairs that are not covered. */
  static Stream<List<Choice>> combinations() {
    List<List<Choice>> all = List.of(List.of());
    for (List<Choice> factor : FACTORS) {
      all =
          all.stream()
              .flatMap(
                  start ->
                      factor.stream()
                          .filter(
                              next ->
                                  start.isEmpty() || next.leastStage <= start.getFirst().leastStage)
                          .map(next -> Stream.concat(start.stream(), Stream.of(next)).toList()))
              .collect(Collectors.toCollection(ArrayList::new));
    }
    Collections.shuffle(all, new Random(6));
    Set<List<Choice>> uncovered =
        all.stream()
            .flatMap(CombinationsTest::pairs)
            .collect(Collectors.toCollection(HashSet::new));
    List<List<Choice>> taken = new ArrayList<>();
    while (!uncovered.isEmpty()) {
      taken.add(
          Collections.max(
              all,
              Comparator.comparingLong(each -> pairs(each).filter(uncovered::contains).count())));
      pairs(taken.getLast()).forEach(uncovered::remove);
    }
    return taken.stream();
  }

  private static Stream<List<Choice>> pairs(List<Choice> choices) {
    return IntStream.range(0, choices.size())
        .boxed()
        .flatMap(
            i -> choices.subList(0, i).stream().map(earlier -> List.of(earlier, choices.get(i))));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("combinations")
  void matchesOneUnshardedRankAndTheScheduleChangesNoBit(
      List<Choice> choices, @TempDir Path folder) {
    Trial trial = trial(choices, folder);
    History history = trial.program();
    history.assertMatches(trial.reference(), choices.stream().mapToDouble(Choice::tolerance).sum());
    List<Choice> inLine = new ArrayList<>(choices);
    inLine.set(3, IN_LINE);
    assertThat(trial(inLine, folder).loop()).as("a caller's own loop, in line").isEqualTo(history);
  }

  private static Trial trial(List<Choice> choices, Path folder) {
    Precision precision =
        switch (choices.get(1).name) {
          case "bf16" -> Trial.mixed(DataType.BF16, LossScaling.NONE);
          case "fp16" -> Trial.mixed(DataType.FP16, new LossScaling(16, 1, 1, false, 1));
          default -> Precision.FP32;
        };
    return Configured.by(
        new Trial(Toy.tied(), choices.getFirst().leastStage, RANKS)
            .precision(precision)
            .steps(3) // Eager, captured, and replayed.
            .accumulation(2)
            .optimizer(new Sgd(0.5, 0, false), new LearningRateSchedule.Constant(0.3), 0),
        choices.stream()
            .map(Choice::keys)
            .collect(Collectors.joining())
            .replace("FOLDER", folder.toString()),
        "runtime: {ranks_per_node: 2, graphs: " + choices.contains(GRAPHS) + "}");
  }
}
