package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.config.syntax.Hjson;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

/** Whatever a config holds, it resolves or is refused with a place. Any other exception fails. */
class FuzzTest {
  private static final String SEED_TEXT =
      Configs.JOB
          + """
      "train_batch_size": 8, // comment
      "zero_optimization": {"stage": 3, "reduce_bucket_size": 5e8, 'overlap_comm': true},
      "scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": "auto", "warmup_num_steps": 2}}, /* comment */
      "x-mine": [1.5, null, {"a": "\\u00e9\\n"}, '''text''']
      """;
  private static final List<String> SCRAPS =
      List.of(
          "{",
          "}",
          "[",
          "]",
          ",",
          ":",
          "\"",
          "'",
          "'''",
          "\\",
          "\\u",
          "\n",
          "/*",
          "#",
          ".",
          "-",
          "e999",
          "\0",
          "9".repeat(30),
          "null");
  private static final List<String> VALUES =
      List.of(
          "0",
          "1",
          "2",
          "3",
          "-1",
          "0.5",
          "2147483647",
          "1e18",
          "1e300",
          "true",
          "false",
          "null",
          "auto",
          "",
          "{}",
          "[]",
          "[0.1, 0.2]",
          "{\"a\": 1}",
          "SGD",
          "Lion",
          "WarmupCosineLR",
          "fp16",
          "cpu");

  @Test
  void damagedTextIsReadOrRefusedWithItsLine() {
    SplittableRandom random = new SplittableRandom(1);
    int refused = 0;
    int rounds = 3000;
    for (int round = 0; round < rounds; round++) {
      StringBuilder text = new StringBuilder(SEED_TEXT);
      for (int edit = random.nextInt(3); edit >= 0; edit--) {
        int at = random.nextInt(text.length());
        text.replace(at, at + random.nextInt(4), pick(SCRAPS, random));
      }
      try {
        Configs.of(text.toString()).resolve(Configs.CPU);
      } catch (BadInputException e) {
        assertThat(e.getMessage()).containsPattern("line \\d+: |: missing; ");
        refused++;
      }
    }
    assertThat(refused).isBetween(1, rounds - 1);
  }

  @Test
  void anyValueOfAnyKeyResolvesOrIsRefusedWithAReason() {
    SplittableRandom random = new SplittableRandom(2);
    List<String> keys = List.copyOf(Keys.spellings());
    int accepted = 0;
    for (int round = 0; round < 5000; round++) {
      List<ConfigLayer> layers = new ArrayList<>(List.of(ConfigLayer.parse(SEED_TEXT)));
      for (int layer = random.nextInt(3); layer >= 0; layer--) {
        layers.add(ConfigLayer.assign("--set", List.of(assignment(pick(keys, random), random))));
      }
      MergedConfig config = new MergedConfig(layers);
      Report report = config.review(Configs.GPU);
      assertThat(report.refused()).noneMatch(row -> row.reason().isEmpty());
      if (report.refused().isEmpty()) {
        ResolvedConfig resolved = config.resolve(Configs.GPU);
        assertThat(resolved.sharding().accumulation())
            .isEqualTo(resolved.batch().orElseThrow().accumulation());
        assertThat(config.job().model().source()).isNotNull();
        assertThat(config.job().data().sequenceLength()).isPositive();
        assertThat(config.job().train().steps()).isPositive();
        accepted++;
      }
    }
    assertThat(accepted).isGreaterThan(500);
  }

  /** Mostly of the right kind, or few configs would get past the first check. */
  private static String assignment(String key, SplittableRandom random) {
    ValueType kind = Keys.find(key).map(Key::kind).orElse(ValueType.ANY);
    String value = pick(VALUES, random);
    for (int retry = 0;
        retry < 8 && !kind.accepts().test(Hjson.valueOrText(value).json());
        retry++) {
      value = pick(VALUES, random);
    }
    return key + "=" + value;
  }

  private static String pick(List<String> choices, SplittableRandom random) {
    return choices.get(random.nextInt(choices.size()));
  }
}
