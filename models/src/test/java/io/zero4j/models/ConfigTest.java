package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalDouble;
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
    assertThatThrownBy(() -> Models.fromConfig(config.toString(), "my.json", ModelOptions.of(1)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("my.json: " + key + " is", cure);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      {"model_type": "falcon"} | model_type is | qwen2
      {"architectures": ["LlamaForSequenceClassification"]} | architectures is | LlamaForCausalLM
      {"hidden_act": "gelu"} | hidden_act is | silu
      {"num_key_value_heads": 3} | num_key_value_heads is | divides
      {"head_dim": 5} | head_dim is | even
      {"attention_dropout": 1} | attention_dropout is | below 1
      {"pad_token_id": 13} | pad_token_id is | below 13
      {"partial_rotary_factor": 0.5} | partial_rotary_factor is | part of each head
      {"rope_scaling": {"type": "dynamic", "factor": 2}} | in rope_scaling: type is | llama3
      {"rope_parameters": {"rope_type": "dynamic"}} | in rope_parameters: rope_type is | linear
      {"rope_scaling": {"type": "linear"}} | factor is absent | above 0
      {"rope_scaling": {"type": "longrope", "short_factor": [1]}} | short_factor is [1] | each of the 2
      {"model_type": "phi3"} | pad_token_id is absent, which means 32000 | below 13
      {"model_type": "gemma3_text", "final_logit_softcapping": 30} | final_logit_softcapping is | null
      {"model_type": "gemma3_text", "layer_types": ["full_attention"]} | layer_types is | each of the 3
      {"rope_scaling": 2} | rope_scaling is | object
      {"rope_theta": 5, "rope_parameters": {"rope_theta": 6}} | rope_theta is | Keep one
      {"model_type": "qwen2", "use_sliding_window": true} | use_sliding_window is | mathematics
      {"model_type": "qwen2", "layer_types": ["sliding_attention"]} | layer_types is | full_attention
      """)
  void soIsOneOfALlama(String changes, String fault, String cure) {
    assertThatThrownBy(() -> DecoderTest.model(DecoderTest.LLAMA, changes, ModelOptions.of(1)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(fault, cure);
  }

  @ParameterizedTest
  @CsvSource({
    "gpt2, n_embed, n_embd",
    "gpt2, n_layers, n_layer",
    "gpt2, layer_norm_eps, layer_norm_epsilon",
    "llama, tie_word_embedding, tie_word_embeddings",
    "llama, rope_thtea, rope_theta",
    "qwen2, num_key_vale_heads, num_key_value_heads",
    "gpt2, d_model, n_embd",
    "llama, n_layer, num_hidden_layers",
    "llama, num_kv_heads, num_key_value_heads"
  })
  void aMisspeltKeyIsRefusedUnlessItWasTrainedWith(
      String type, String written, String meant, @TempDir Path folder) throws IOException {
    String config = "{\"model_type\": \"%s\", \"%s\": 4}".formatted(type, written);
    Path file = Files.writeString(folder.resolve("config.json"), config);
    ModelOptions options = ModelOptions.of(1);
    for (Runnable load :
        List.<Runnable>of(
            () -> Models.fromInlineConfig(config, "model.config", options),
            () -> Models.fromConfig(file, options),
            () -> Models.fromFolder(folder, options))) {
      assertThatThrownBy(load::run)
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll(written + " is 4", "Did you mean " + meant + "?");
    }
    assertThat(Models.fromConfig(config, "a checkpoint", options).configJson()).contains(written);
  }

  @ParameterizedTest
  @CsvSource({"gpt2, n_layer", "llama, num_hidden_layers", "qwen2, num_hidden_layers"})
  void theExtraKeysOfPublishedConfigsPass(String type, String layers) {
    String extras =
        """
        _name_or_path task_specific_params id2label label2id num_labels n_ctx n_special
        n_layers predict_special_tokens gradient_checkpointing reorder_and_upcast_attn output_past
        bos_token_id eos_token_ids unk_token_id sep_token_id pad_token max_sequence_length
        max_length model_max_length is_llama_config rope_interleaved use_mrope sliding_window
        max_window_layers hidden_dropout attention_probs_dropout_prob activation_dropout use_bias
        bias qkv_bias rope_type unsloth_fixed unsloth_version transformers.js_config is_decoder
        tie_encoder_decoder cross_attention_hidden_size output_attentions tokenizer_class
        """;
    ObjectNode config = JSON.createObjectNode().put("model_type", type).put(layers, 1);
    List.of(extras.strip().split("\\s+")).forEach(key -> config.put(key, 1));
    assertThat(Models.fromInlineConfig(config.toString(), "c", ModelOptions.of(1)).configJson())
        .contains("unsloth_fixed");
  }

  @Test
  void anInlineQwenKeepsItsOtherKeysAndIsExportedWithItsKeyHeads() throws IOException {
    String config =
        """
        {"model_type": "qwen2", "num_attention_heads": 4, "hidden_size": 16, "num_hidden_layers": 1,
         "sliding_window": 8, "max_window_layers": 1, "eos_token_id": 1, "unk_token_id": 2}
        """;
    JsonNode exported =
        JSON.readTree(
            Models.fromInlineConfig(config, "model.config", ModelOptions.of(1)).configJson());
    assertThat(exported.path("num_key_value_heads").asInt()).isEqualTo(4);
    assertThat(exported.path("unk_token_id").asInt()).isEqualTo(2);
  }

  @Test
  void theJobsDropoutReplacesTheConfigsAlsoInTheExport() throws IOException {
    String config = "{\"model_type\": \"gpt2\", \"resid_pdrop\": 0.2}";
    ModelOptions without =
        new ModelOptions(1, OptionalDouble.of(0), NamePatterns.NONE, NamePatterns.NONE);
    JsonNode own =
        JSON.readTree(Models.fromConfig(config, "my.json", ModelOptions.of(1)).configJson());
    JsonNode replaced = JSON.readTree(Models.fromConfig(config, "my.json", without).configJson());
    assertThat(own.path("resid_pdrop").asDouble()).isEqualTo(0.2);
    assertThat(own.path("attn_pdrop").asDouble()).isEqualTo(0.1);
    assertThat(List.of("resid_pdrop", "attn_pdrop", "embd_pdrop"))
        .allMatch(key -> replaced.path(key).asDouble(1) == 0);
  }

  @ParameterizedTest
  @ValueSource(strings = {"{\n\"n_layer\": 1,,}", "{\"n_layer\": 1,\n\"n_layer\": 2}", "{}\n{}"})
  void brokenJsonIsRefusedWithItsLine(String text) {
    assertThatThrownBy(() -> Models.fromConfig(text, "my.json", ModelOptions.of(1)))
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
    assertThat(Models.fromConfig(file, ModelOptions.of(1)).configJson())
        .isEqualTo(Gpt2Test.small(true).configJson());
  }

  @Test
  void anUnknownPresetIsRefusedWithTheKnownOnes() {
    assertThatThrownBy(() -> Models.fromPreset("gpt2", ModelOptions.of(1)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("gpt2-124m");
  }
}
