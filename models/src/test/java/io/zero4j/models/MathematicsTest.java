package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MathematicsTest {
  private static final String LLAMA =
      """
      {"model_type": "llama", "vocab_size": 64, "hidden_size": 16, "intermediate_size": 32,
       "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 8%s}
      """;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          true  | "rope_theta": 10000, "rms_norm_eps": 1e-6, "head_dim": 8
          true  | "rope_parameters": {"rope_type": "default", "rope_theta": 1e4}
          true  | "hidden_act": "swish", "attention_dropout": 0.5, "pad_token_id": 3
          false | "rope_theta": 500000
          false | "rope_scaling": {"rope_type": "linear", "factor": 2}
          false | "rms_norm_eps": 1e-5
          """)
  void onlyAKeyThatChangesTheMathematicsChangesTheText(boolean same, String keys) {
    assertThat(
            Models.mathematics(LLAMA.formatted(", " + keys), "one")
                .equals(Models.mathematics(LLAMA.formatted(""), "other")))
        .isEqualTo(same);
  }
}
