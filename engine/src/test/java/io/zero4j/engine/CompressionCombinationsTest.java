package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Compression beside every store, schedule and exchange. The toy's gradients have rank 2, so
 * factors of rank 3 lose nothing, and neither does all of Top-K.
 */
class CompressionCombinationsTest {
  private static final Toy TOY =
      new Toy(
          IntStream.range(0, 5)
              .mapToObj(
                  i ->
                      Toy.unit(
                          "u" + i,
                          Parameter.of("w" + i, Initializer.normal(0.3f, 1, "w" + i), 30 + i, 33),
                          Toy.parameter("b" + i, 3),
                          Toy.parameter("f" + i, 20).frozen()))
              .toList());

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      0 | fp32 | 2e-5 | ''
      1 | fp16 | 5e-3 | offload_optimizer: {device: "cpu"}
      2 | bf16 | 2e-2 | offload_optimizer: {device: "nvme", nvme_path: "FOLDER"}
      3 | fp32 | 2e-5 | offload_optimizer: {device: "cpu"}, offload_param: {device: "cpu"}
      3 | fp32 | 5e-2 | zero_quantized_weights: true, zero_quantized_gradients: true, zeropp_gradient_bits: 8, zeropp_loco_param: {err_beta: 0.8}
      """)
  void matchesOneRankAndGraphsChangeNoBit(
      int stage, String type, double tolerance, String keys, @TempDir Path folder) {
    Precision precision =
        switch (type) {
          case "bf16" -> Trial.mixed(DataType.BF16, LossScaling.NONE);
          case "fp16" -> Trial.mixed(DataType.FP16, new LossScaling(16, 1, 1, false, 1));
          default -> Precision.FP32;
        };
    String zero =
        (stage > 0 ? "mics_shard_size: 2, " : "") + keys.replace("FOLDER", folder.toString());
    for (String method : List.of("type: \"powersgd\", rank: 3", "type: \"topk\", density: 1")) {
      // Exact, and then compressed: eager, captured and replayed.
      Trial trial =
          Configured.by(
              new Trial(TOY, stage, 4).precision(precision).steps(4).accumulation(2),
              zero,
              "gradient_compression: {start_step: 2, " + method + "}",
              "runtime: {ranks_per_node: 2, graphs: true}");
      History history = trial.program();
      history.assertMatches(trial.reference(), tolerance);
      assertThat(trial.loop()).as("a caller's own loop").isEqualTo(history);
    }
  }
}
