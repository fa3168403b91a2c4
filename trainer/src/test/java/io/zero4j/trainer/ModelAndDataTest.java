package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.ModelWriter;
import io.zero4j.models.Models;
import io.zero4j.trainer.data.Tokenizers;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A pretrained folder, its tokenizer and its data must belong together, also after a resume. */
class ModelAndDataTest {
  private static final String CONFIG =
      """
      {"model_type": "gpt2", "vocab_size": 400, "n_positions": 16, "n_embd": 8, "n_layer": 1, "n_head": 1, "eos_token_id": 7}""";
  private static final String RECORDS =
      "{\"q\": \"the\", \"a\": \" an\\u001b\"}\n{\"q\": \"x\", \"a\": \"y\"}\n";

  @TempDir Path folder;

  @BeforeEach
  void writeJob() throws IOException {
    LanguageModel model = Models.fromConfig(CONFIG, "the test's model", ModelOptions.of(1));
    ModelWriter.write(
        model,
        (each, sink) -> sink.accept(0, new float[(int) each.elements()]),
        folder.resolve("model"));
    Tokenizers.byteLevel(folder.resolve("model"));
    Tokenizers.sentencePiece(folder.resolve("foreign"));
    write("data.jsonl", RECORDS);
    write(
        "job.yaml",
        """
        model: {path: model}
        data: {path: data.jsonl, prompt: q, completion: a, cache: cache, sequence_length: 8}
        train: {steps: 1, save_every: 1, sample_tokens: 0}
        train_batch_size: 2
        optimizer: {type: SGD, params: {lr: 0.1}}
        """);
  }

  private Path write(String name, String text) throws IOException {
    Files.createDirectories(folder.resolve(name).getParent());
    return Files.writeString(folder.resolve(name), text);
  }

  private Object set(String key, String name) {
    return Invocation.set(key, folder.resolve(name));
  }

  private Invocation run(String command, Object... options) {
    return Invocation.of(
        Stream.concat(Stream.of(command, folder.resolve("job.yaml")), Stream.of(options))
            .toArray());
  }

  private Invocation train(Object... options) {
    Stream<Object> start =
        Stream.of("--device cpu --set train.resume=true --output", folder.resolve("run"));
    return run("train", Stream.concat(start, Stream.of(options)).toArray());
  }

  @Test
  void thePreviewMarksWhatCounts() throws IOException {
    Invocation text = run("preview", "--rows 1").succeeded();
    assertThat(text.out())
        .isEqualTo(
            "\nRow 1: 5 tokens, of which the loss counts 4\n  context  \"the\"\n  counted  \" an\\u001B</s>\"\n");
    assertThat(text.err()).contains("Padding: 50%");
    JsonNode rows =
        Invocation.JSON.readTree(run("preview", "--json").succeeded().out()).get("rows");
    assertThat(rows).hasSize(2);
    assertThat(rows.get(1)).hasToString("{\"ids\":[122,123,1],\"counted\":[false,true,true]}");
    run("preview", "--rows 0").refused("--rows");
    run("preview", "--set data.promt=q").refused("data.promt");
  }

  @Test
  void bytesAreForSmallVocabulariesOrOnRequest() throws IOException {
    Object fresh = set("model.config", "model/config.json");
    assertThat(run("preview", fresh).succeeded().err())
        .contains("through " + folder.resolve("model/tokenizer.json"));
    assertThat(run("preview", "--set data.tokenizer=bytes").succeeded().err()).contains("as bytes");
    Files.delete(folder.resolve("model/tokenizer.json"));
    run("preview").refused("400 tokens", "tokenizer.json does not exist", "data.tokenizer");
    run("preview", fresh).refused("data.tokenizer");
    run("preview", "--set model.preset=gpt2-124m").refused("50257 tokens", "names no tokenizer");
    write("model/config.json", CONFIG.replace("400", "256"));
    run("preview", fresh).succeeded();
    write("model/tokenizer.model", "");
    run("preview", fresh).refused("data.tokenizer");
  }

  @Test
  void anotherTokenizerThanTheModelsOwnIsRefused() throws IOException {
    Object foreign = set("data.tokenizer", "foreign");
    run("preview", foreign).refused("is not the tokenizer", "data.replace_tokenizer");
    run("preview", foreign, "--set data.replace_tokenizer=true").succeeded();
    String own = Files.readString(folder.resolve("model/tokenizer.json"));
    Object copy = set("data.tokenizer", "copy");
    write("copy/tokenizer.json", Invocation.JSON.readTree(own).toPrettyString());
    run("preview", copy).succeeded();
    write("copy/tokenizer.json", own.replace("\"th e\",", ""));
    run("preview", copy).refused("splits text into other tokens");
    write(
        "copy/tokenizer.json",
        own.replace("\"x\":122", "\"x\":123").replace("\"y\":123", "\"y\":122"));
    run("preview", copy).refused("the id of \"x\" is 123, not 122");
    Files.delete(folder.resolve("model/tokenizer.json"));
    write("model/vocab.json", "{\"x\": 122}");
    run("preview", copy).refused("the id of \"x\" is 123, not 122");
  }

  @Test
  void theExportStopsWhereTrainingDidAndKeepsEveryTemplate() throws IOException {
    String template = "additional_chat_templates/tool.use.jinja";
    write("model/" + template, "{{ tools }}");
    train().succeeded();
    Invocation.of("export", folder.resolve("run/checkpoints/step-1"), folder.resolve("again"))
        .succeeded();
    for (Path model : List.of(folder.resolve("run/model"), folder.resolve("again"))) {
      assertThat(model.resolve(template)).hasContent("{{ tools }}");
      assertThat(Invocation.JSON.readTree(model.resolve("generation_config.json").toFile()))
          .hasToString("{\"eos_token_id\":[7,1]}");
    }
  }

  @Test
  void paddingIsReportedAndIsNoThroughput() throws IOException {
    train("--ranks 2").succeeded();
    JsonNode step = Invocation.metrics(folder.resolve("run")).getFirst();
    assertThat(step.get("padding").asDouble()).isEqualTo(0.5);
    assertThat(
            Math.round(step.get("tokens_per_second").asDouble() * step.get("step_ms").asDouble()))
        .isEqualTo((5 + 3) * 1000);
  }

  @Test
  void aResumeTakesOnlyTheChangesThatAreMeant() throws IOException {
    train().succeeded();
    String more = "--set train.steps=2";
    train(more, "--set train.seed=9 --set data.sequence_length=9 --set data.shuffle=false")
        .refused(
            "train.seed was 0 and is now 9", "train.allow_changes to seed,shuffle,sequence_length");
    train(more, set("data.tokenizer", "foreign"), "--set data.replace_tokenizer=true")
        .refused("is another", "train.allow_changes to tokenizer");
    train(more, "--set data.tokenizer=bytes").refused("is now bytes");
    write("data.jsonl", RECORDS.replace('y', 'z'));
    train(more, "--set train.allow_changes=seed")
        .refused("other ids", "train.allow_changes to data");
    assertThat(Invocation.metrics(folder.resolve("run"))).hasSize(1);
    assertThat(train(more, "--set train.allow_changes=data,seed").succeeded().err())
        .contains("As train.allow_changes permits")
        .doesNotContain("warning");
  }
}
