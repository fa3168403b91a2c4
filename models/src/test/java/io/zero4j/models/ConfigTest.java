package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ConfigTest {
  private static final ObjectMapper JSON = new ObjectMapper();

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      model_type | "bert" | gpt2
      architectures | ["GPT2ForSequenceClassification"] | GPT2LMHeadModel
      activation_function | "gelu" | gelu_new
      scale_attn_weights | false | mathematics
      scale_attn_by_inverse_layer_idx | true | mathematics
      add_cross_attention | true | mathematics
      pruned_heads | {"0": [1]} | pruning
      quantization_config | {"bits": 4} | quantized
      n_head | 3 | divides the width
      n_layer | 0 | whole number
      n_layer | 2.5 | whole number
      n_layer | 1e12 | whole number
      vocab_size | "13" | whole number
      hidden_size | 20 | another name for n_embd
      layer_norm_epsilon | -1 | 0 or more
      tie_word_embeddings | "yes" | true or false
      """)
  void aSettingThatCannotBeFollowedIsRefusedByName(String key, String value, String cure)
      throws IOException {
    ObjectNode config = (ObjectNode) JSON.readTree(Gpt2Test.config(true));
    config.set(key, JSON.readTree(value));
    assertThatThrownBy(() -> Models.fromConfig(config.toString(), "my.json", 1, true))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("my.json: " + key + " is", cure);
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "\"resid_pdrop\": 0.2,"})
  void dropoutIsRefusedUnlessTheJobDoesWithoutIt(String setting) {
    String config =
        Gpt2Test.config(true).replace("{", "{\"attn_pdrop\": 0, \"embd_pdrop\": 0.0," + setting);
    assertThatThrownBy(() -> Models.fromConfig(config, "my.json", 1, false))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("resid_pdrop", "model.dropout: 0");
    String saved = Models.fromConfig(config, "my.json", 1, true).configJson();
    assertThat(Models.fromConfig(saved, "the export", 1, false).configJson()).isEqualTo(saved);
  }

  @ParameterizedTest
  @ValueSource(strings = {"{\n\"n_layer\": 1,,}", "{\"n_layer\": 1,\n\"n_layer\": 2}", "{}\n{}"})
  void brokenJsonIsRefusedWithItsLine(String text) {
    assertThatThrownBy(() -> Models.fromConfig(text, "my.json", 1, true))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("my.json, line 2");
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE"})
  void aByteOrderMarkChangesNothing(String charset, @TempDir Path folder) throws IOException {
    Path file =
        Files.writeString(
            folder.resolve("config.json"),
            "\ufeff" + Gpt2Test.config(true),
            Charset.forName(charset));
    assertThat(Models.fromConfig(file, 1, true).configJson())
        .isEqualTo(Gpt2Test.small(true).configJson());
  }

  @Test
  void anUnknownPresetIsRefusedWithTheKnownOnes() {
    assertThatThrownBy(() -> Models.fromPreset("gpt2", 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("gpt2-124m");
  }
}
