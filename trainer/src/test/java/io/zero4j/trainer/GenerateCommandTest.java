package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class GenerateCommandTest {
  @TempDir static Path run;

  @BeforeAll
  static void train() throws IOException {
    Path text = Files.writeString(run.resolve("text.txt"), "abcdefgh".repeat(200));
    Path job =
        Files.writeString(
            run.resolve("job.yaml"),
            """
            model:
              config: {model_type: llama, vocab_size: 256, hidden_size: 32, intermediate_size: 32,
                       num_hidden_layers: 1, num_attention_heads: 2, max_position_embeddings: 16}
            data: {path: %s, sequence_length: 16}
            train: {steps: 40}
            train_batch_size: 4
            optimizer: {type: AdamW, params: {lr: 0.02}}
            """
                .formatted(text));
    Invocation.of("train --device cpu", job, "--output", run.resolve("out")).succeeded();
  }

  private static Invocation generate(String options) {
    return Invocation.of("generate --device cpu", run.resolve("out/model"), options);
  }

  @Test
  void continuesWhatTheModelHasLearnt() throws IOException {
    JsonNode answer =
        Invocation.JSON.readTree(generate("--prompt abc --max-tokens 7 --json").succeeded().out());

    assertThat(answer.get("text").asText()).isEqualTo("defghab");
    assertThat(answer.get("ids").get(0).asInt()).isEqualTo('d');
    assertThat(generate("--prompt abc").succeeded().out().strip()).isEqualTo("defghabcdefgha");
  }

  @Test
  void aChatPromptGoesThroughTheTemplate() throws IOException {
    generate("--prompt abc --chat").refused("template");
    Files.writeString(
        run.resolve("out/model/chat_template.jinja"),
        "{{ messages[0].content }}{% if add_generation_prompt %}de{% endif %}");

    assertThat(generate("--prompt abc --chat --max-tokens 3").succeeded().out().strip())
        .isEqualTo("fgh");
  }

  @Test
  void drawsFollowTheSeed() {
    String hot = "--prompt a --json --temperature 9 --seed ";
    assertThat(generate(hot + 1).succeeded().out())
        .isEqualTo(generate(hot + 1).out())
        .isNotEqualTo(generate(hot + 2).out());
  }

  @Test
  void whatCannotBeGeneratedIsRefused() {
    generate("--prompt abc --max-tokens 15").refused("--max-tokens from 1 to 14");
    generate("--prompt abc --temperature -1").refused("--temperature");
  }
}
