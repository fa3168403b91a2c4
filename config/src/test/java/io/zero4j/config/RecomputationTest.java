package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RecomputationTest {
  @Test
  void activationCheckpointingSwitchesRecomputationOnUnlessTheJobSaysOtherwise() {
    String section = "activation_checkpointing: {partition_activations: true, profile: false}";
    assertThat(Configs.job(section).job().model().recompute()).isTrue();
    assertThat(Configs.job(section, "model: {recompute: false}").job().model().recompute())
        .isFalse();
    assertThat(Configs.job(section.replace("true", "false")).job().model().recompute()).isFalse();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          dropout: 0                            | APPLIED
          recompute: true                       | APPLIED
          recompute: "auto"                     | APPLIED
          recompute_blocks: 2                   | APPLIED
          recompute: false, recompute_blocks: 2 | APPLIED
          recompute: false                      | IGNORED
          recompute_blocks: 0                   | IGNORED
          """)
  void inputsGoToTheHostOnlyIfBlocksAreRecomputed(String model, Report.Effect effect) {
    String text =
        "activation_checkpointing: {cpu_checkpointing: true}, model: {%s}".formatted(model);
    assertThat(Configs.row("activation_checkpointing.cpu_checkpointing", text).effect())
        .isEqualTo(effect);
  }
}
