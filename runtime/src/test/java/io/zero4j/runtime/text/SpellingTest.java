package io.zero4j.runtime.text;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SpellingTest {
  private static final List<String> KNOWN =
      List.of("n_head", "n_embd", "fp16", "rms_norm_eps", "pad_token_id", "train.seed");

  @ParameterizedTest
  @CsvSource({
    "n_haed, n_head",
    "N-Embed, n_embd",
    "rms_norm_epsilon, rms_norm_eps",
    "rms_nrom_epps, rms_norm_eps",
    "train.sed, train.seed",
    "fp32, ''",
    "fp, ''",
    "bos_token_id, ''",
    "train.keep, ''"
  })
  void aSlipIsALetterOrTwoOrAnEnding(String written, String meant) {
    assertThat(Spelling.meant(written, KNOWN).orElse("")).isEqualTo(meant);
  }

  @Test
  void theClosestNameMayBeFar() {
    assertThat(Spelling.closest("bos_token", KNOWN)).isEqualTo("pad_token_id");
  }
}
