package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.zeroplus.ZeroPlusSettings;
import java.util.Optional;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ZeroPlusTest {
  private static final Context TWELVE = Context.job(12, false, 100);

  private static MergedConfig zero(String keys) {
    return Configs.job("zero_optimization: {" + keys + "}");
  }

  @Test
  void everyKeyReachesTheSettings() {
    MergedConfig config =
        zero(
            """
        stage: 3, zero_quantized_weights: true, zero_quantized_nontrainable_weights: true
        zero_hpz_partition_size: 3, mics_shard_size: 6, mics_hierarchical_params_gather: true
        zero_quantized_gradients: true, zeropp_gradient_bits: 8, zeropp_gradient_bits_in_node: 4
        zeropp_exact_gradients_from_step: 90, zeropp_block_size: 64, zeropp_loco_param: {reset_T: 7}
        """);
    assertThat(config.resolve(TWELVE).zeroPlus())
        .isEqualTo(
            new ZeroPlusSettings(
                6,
                64,
                new ZeroPlusSettings.Weights(true, true, 3, true),
                Optional.of(
                    new ZeroPlusSettings.Gradients(
                        8,
                        4,
                        OptionalLong.of(90),
                        Optional.of(new ZeroPlusSettings.Loco(0.8f, 7)))),
                Optional.empty()));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      stage: 2, zero_quantized_weights: true                      | needs stage 3, but the stage is 2
      stage: 1, zero_quantized_nontrainable_weights: true         | needs stage 3, but the stage is 1
      stage: 2, zero_hpz_partition_size: 2                        | needs stage 3, but the stage is 2
      stage: 1, zero_quantized_gradients: true                    | needs stage 2 or higher, but the stage is 1
      mics_shard_size: 2                                          | needs stage 1 or higher, but the stage is 0
      stage: 3, zero_hpz_partition_size: 5                        | 5 does not divide the 12 ranks of the world
      stage: 3, mics_shard_size: 8                                | 8 does not divide the 12 ranks of the world
      stage: 3, mics_shard_size: 6, zero_hpz_partition_size: 4    | 4 does not divide the 6 ranks of the shard group
      stage: 3, zeropp_gradient_bits: 5                           | one of 4, 8
      stage: 3, zeropp_block_size: 8000                           | 512, 1024
      """)
  void isRefusedWithTheNumbers(String keys, String words) {
    Configs.assertRefused(zero(keys), TWELVE, words);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      mics_shard_size: 64                              | shrinks to the world, which has 12
      zero_hpz_partition_size: 12                      | is all of the world
      mics_shard_size: 1, zero_quantized_weights: true | one rank holds a whole copy
      zeropp_loco_param: {err_beta: 0.8}               | only with zero_optimization.zero_quantized_gradients
      """)
  void aModeWithNothingToDoSaysSo(String keys, String words) {
    ResolvedConfig resolved = zero("stage: 3, " + keys).resolve(TWELVE);
    assertThat(resolved.zeroPlus().isPlain()).isTrue();
    assertThat(resolved.report().warnings()).singleElement().asString().contains(words);
  }

  @Test
  void modesThatAreOffSuitAnyStage() {
    ResolvedConfig resolved =
        zero("zero_quantized_weights: false, zero_hpz_partition_size: 1, mics_shard_size: -1")
            .resolve(TWELVE);
    assertThat(resolved.zeroPlus().isPlain()).isTrue();
    assertThat(resolved.zeroPlus().shardGroup()).isEqualTo(12);
  }

  @Test
  void theWireTypeIsNotClaimedForQuantizedGradients() {
    assertThat(zero("stage: 2, zero_quantized_gradients: true").resolve(TWELVE).report().notes())
        .anyMatch(note -> note.contains("gradients that are not quantized cross ranks in fp32"));
  }
}
