package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Makes configs of a small job followed by more files. */
final class Configs {
  static final String JOB =
      """
      model: {preset: "gpt2-124m"}
      data: {format: "random", sequence_length: 8}
      train: {steps: 20}
      optimizer: {type: "AdamW"}
      """;
  static final String BATCH = "train_micro_batch_size_per_gpu: 1";
  static final Context CPU = Context.job(2, false, 100);
  static final Context GPU = Context.job(2, true, 100);

  private Configs() {}

  static MergedConfig of(String... files) {
    return new MergedConfig(Arrays.stream(files).map(ConfigLayer::parse).toList());
  }

  static MergedConfig job(String... files) {
    List<String> all = new ArrayList<>(List.of(JOB, BATCH));
    all.addAll(List.of(files));
    return of(all.toArray(String[]::new));
  }

  static ShardingSettings sharding(String... files) {
    return job(files).resolve(CPU).sharding();
  }

  static Report.Row row(Report report, String key) {
    return report.rows().stream().filter(row -> row.key().equals(key)).findFirst().orElseThrow();
  }

  static Report.Row row(String key, String... files) {
    return row(job(files).review(CPU), key);
  }

  static void assertRefused(MergedConfig config, Context context, String... words) {
    assertThatThrownBy(() -> config.resolve(context))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(words);
  }
}
