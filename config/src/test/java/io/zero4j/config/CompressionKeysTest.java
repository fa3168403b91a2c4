package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.zeroplus.compress.GradientCompression;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CompressionKeysTest {
  private static final Context EIGHT = Context.job(8, false, 100);

  private static MergedConfig config(String zero, String compression) {
    return Configs.job(
        "zero_optimization: {" + zero + "}", "gradient_compression: {" + compression + "}");
  }

  @Test
  void everyKeyReachesTheSettingsAndOverlapFollows() {
    ResolvedConfig lowRank =
        config("stage: 0", "type: \"PowerSGD\", rank: 7, start_step: 3").resolve(EIGHT);
    assertThat(lowRank.zeroPlus().compression())
        .contains(new GradientCompression(new GradientCompression.LowRank(7), 3));
    assertThat(lowRank.prefetch().overlap()).isTrue();
    assertThat(
            config("stage: 2, mics_shard_size: 4", "type: \"topk\", density: 0.5")
                .resolve(EIGHT)
                .zeroPlus()
                .compression())
        .contains(new GradientCompression(new GradientCompression.Sparse(0.5), 10));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      stage: 1                      | type: "topk"                   | set zero_optimization.mics_shard_size
      stage: 3, mics_shard_size: -1 | type: "powersgd"               | or use stage 0
      stage: 0                      | type: "signsgd"                | one of none, powersgd, topk
      stage: 0                      | type: "powersgd", rank: 0      | from 1 to 1024
      stage: 0                      | type: "topk", density: 0       | above 0, up to 1
      stage: 0                      | type: "topk", density: 2       | above 0, up to 1
      stage: 0                      | type: "topk", start_step: 0    | from 1
      stage: 0                      | type: "topk", densty: 0.1      | gradient_compression.density
      """)
  void isRefusedWithACure(String zero, String compression, String words) {
    Configs.assertRefused(config(zero, compression), EIGHT, words);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      stage: 3, mics_shard_size: 8 | type: "powersgd"      | the job has one replica
      stage: 0                     | type: "topk", rank: 4 | only with gradient_compression.type powersgd
      stage: 0                     | rank: 4               | only with gradient_compression.type powersgd
      """)
  void aKeyWithNothingToDoSaysSo(String zero, String compression, String words) {
    assertThat(config(zero, compression).resolve(EIGHT).report().warnings())
        .singleElement()
        .asString()
        .contains(words);
  }
}
