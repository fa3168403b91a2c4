package io.zero4j.trainer;

import static io.zero4j.trainer.Invocation.set;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.config.HubCache;
import io.zero4j.trainer.data.Tokenizers;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What {@code eval} and {@code generate} make of a chat model that has learnt one reply. */
class SavedModelCommandsTest {
  private static final String CHAT =
      "{\"messages\": [{\"role\": \"user\", \"content\": \"q\"}, {\"role\": \"assistant\", \"content\": \"%s\"}]}\n";

  @TempDir static Path folder;

  private static Path job() {
    return folder.resolve("job.yaml");
  }

  @BeforeAll
  static void train() throws IOException {
    Tokenizers.byteLevel(folder.resolve("tokenizer"));
    Files.writeString(
        folder.resolve("tokenizer/chat_template.jinja"),
        "{% for m in messages %}{{ m.content }}<s>{% endfor %}");
    Files.writeString(folder.resolve("a.jsonl"), CHAT.formatted("xy"));
    Files.writeString(folder.resolve("b.jsonl"), CHAT.formatted("z"));
    Files.writeString(
        job(),
        """
        model:
          config: {model_type: llama, vocab_size: 300, hidden_size: 16, intermediate_size: 16,
                   num_hidden_layers: 1, num_attention_heads: 1, max_position_embeddings: 16}
        data: {path: a.jsonl, tokenizer: tokenizer, cache: cache, sequence_length: 8}
        train: {steps: 15}
        runtime: {device: cpu}
        train_batch_size: 2
        gradient_accumulation_steps: 2
        optimizer: {type: AdamW, params: {lr: 0.03}}
        """);
    Invocation.of("train", job(), "--output", folder.resolve("run")).succeeded();
  }

  private static JsonNode json(Object... words) throws IOException {
    return Invocation.JSON.readTree(Invocation.of(words).succeeded().out());
  }

  @Test
  void theSampleStopsWhereTheTemplateEndsATurn() {
    assertThat(folder.resolve("run/sample.txt")).content().endsWith("xy\n").hasLineCount(1);
  }

  @Test
  void evalTakesAnyRanksWhateverTheJobsBatch() throws IOException {
    assertThat(json("eval --json --ranks 3", job()).get("tokens").asInt()).isEqualTo(3);
  }

  @Test
  void evalTakesEachRowOfAMixOnce() throws IOException {
    Path mix =
        Files.writeString(
            folder.resolve("mix.yaml"),
            "data: {path: null, mix: [{path: a.jsonl, weight: 5}, {path: b.jsonl, weight: 1}]}");
    assertThat(json("eval --json", job(), mix).get("tokens").asInt()).isEqualTo(3 + 2);
  }

  @Test
  void evalDoesNotPassOverACheckpoint() {
    Invocation.of("eval", job(), set("train.resume", folder.resolve("run/checkpoints/step-1")))
        .refused("zero4j export");
  }

  @Test
  void anAdapterBringsTheTokenizerThatItWasTrainedWith() throws IOException {
    Path base = folder.resolve("run/model");
    Path other = Tokenizers.sentencePiece(folder.resolve("other"));
    Invocation.of(
            "train --set train.steps=1 --set model.lora.r=1 --set data.replace_tokenizer=true",
            job(),
            set("model.path", base),
            set("data.tokenizer", other),
            set("data.chat_template", folder.resolve("tokenizer/chat_template.jinja")),
            "--output",
            folder.resolve("lora"))
        .succeeded();
    Path adapter = folder.resolve("lora/adapter");
    Invocation.of("merge", base, adapter, folder.resolve("merged")).succeeded();
    String generate = "generate --json --device cpu --temperature 9 --max-tokens 6 --prompt q";

    assertThat(json(generate, base, "--adapter", adapter))
        .isEqualTo(json(generate, folder.resolve("merged")));
    String eval = "eval --json --set data.tokenizer=null";
    Object saved = set("model.adapter", adapter);
    assertThat(json(eval, job(), set("model.path", base), saved).get("loss").asDouble())
        .isCloseTo(
            json(eval, job(), set("model.path", folder.resolve("merged"))).get("loss").asDouble(),
            within(1e-4));
    Invocation.of("eval", job(), set("model.path", base), saved)
        .refused("is not the tokenizer that " + adapter);
  }

  @Test
  void bothFoldersMayBeNamesInTheHubsCache() throws IOException {
    Path repository = folder.resolve("hub/models--some--name");
    Files.writeString(Files.createDirectories(repository.resolve("refs")).resolve("main"), "a1");
    HubCache cache = new HubCache(Map.of("HF_HOME", folder.toString()));
    Path name = Path.of("some/name");
    Path snapshot = repository.resolve("snapshots/a1");

    assertThat(ModelFolders.find(cache, name, Optional.of(name)))
        .isEqualTo(new ModelFolders(snapshot, Optional.of(snapshot)));
  }
}
