package io.zero4j.trainer;

import static io.zero4j.trainer.Invocation.set;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Adapters from a job's keys to PEFT's folder, and back through eval, merge and checkpoints. */
class LoraTest {
  private static final Path PEFT = Invocation.reference("llama-lora");
  private static final String CONFIG = "adapter_config.json";
  private static final String WEIGHTS = "adapter_model.safetensors";
  private static final String SHORT =
      "--set train.steps=2 --set scheduler=null --set optimizer.params.lr=0.02 ";
  private static final String NEW = "--set model.adapter=null --set model.lora.r=2 ";

  @TempDir Path folder;

  private Invocation train(String reference, String run, Object... options) {
    return command("train --output ", folder.resolve(run), reference, options);
  }

  private static Invocation command(String name, Object first, String reference, Object... more) {
    Path job = Invocation.reference(reference).resolve("job.json");
    return Invocation.of(
        Stream.concat(Stream.of(name, first, job, "--device cpu"), Stream.of(more)).toArray());
  }

  private static double loss(String reference, Object... options) throws IOException {
    String out = command("eval", "--json", reference, options).succeeded().out();
    return Invocation.JSON.readTree(out).get("loss").asDouble();
  }

  private static JsonNode config(Path adapter) throws IOException {
    return Invocation.JSON.readTree(adapter.resolve(CONFIG).toFile());
  }

  private static Set<String> tensors(Path adapter) throws IOException {
    return ReferenceTest.weights(adapter.resolve(WEIGHTS)).keySet();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "gpt2-sgd; lora_alpha=16; true; transformer.h.0.attn.c_attn.lora_B",
        "gpt2-sgd; modules_to_save=[wte,ln_f]; true; transformer.wte",
        "qwen3; modules_to_save=[lm_head]; false; lm_head",
        "gemma3; target_modules=.*\\.1\\..*[qv]_proj; false; model.layers.1.self_attn.q_proj.lora_A",
        "phi3; use_rslora=true; false; model.layers.0.mlp.gate_up_proj.lora_A"
      })
  void theSavedAndTheMergedAdapterHaveTheLossOfTheRun(
      String model, String key, boolean transposed, String tensor) throws IOException {
    Object heldOut = set("data.eval_path", folder.resolve("held.bin"));
    byte[] ids = Files.readAllBytes(Invocation.reference(model).resolve("tokens.bin"));
    Files.write(folder.resolve("held.bin"), Arrays.copyOf(ids, 400));
    String lora = NEW + "--set model.lora." + key;
    train(model, "run", SHORT, lora, heldOut).succeeded();
    Path adapter = folder.resolve("run/adapter");
    List<String> held = Files.readAllLines(folder.resolve("run/eval.jsonl"));
    double before = Invocation.JSON.readTree(held.getFirst()).get("loss").asDouble();
    double after = Invocation.JSON.readTree(held.getLast()).get("loss").asDouble();

    assertThat(folder.resolve("run/model")).doesNotExist();
    assertThat(tensors(adapter)).contains("base_model.model." + tensor + ".weight");
    assertThat(config(adapter).get("fan_in_fan_out").asBoolean()).isEqualTo(transposed);
    assertThat(Invocation.summary(folder.resolve("run")).get("trainable_parameters").asInt())
        .isEqualTo(
            ReferenceTest.weights(adapter.resolve(WEIGHTS)).values().stream()
                .mapToInt(values -> values.length)
                .sum());
    assertThat(Math.abs(after - before)).isGreaterThan(1e-4);
    assertThat(loss(model, heldOut)).isCloseTo(before, withinPercentage(1e-4));
    assertThat(loss(model, heldOut, "--ranks 2", set("model.adapter", adapter)))
        .isCloseTo(after, withinPercentage(1e-4));
    Path merged = folder.resolve("merged");
    Invocation.of("merge", Invocation.reference(model).resolve("model"), adapter, merged)
        .succeeded();
    assertThat(loss(model, heldOut, set("model.path", merged)))
        .isCloseTo(after, withinPercentage(1e-4));
  }

  @Test
  void aBaseInFourBitsTrainsAlikeOnAnyRanksAndResumesOnlyAsSuch() throws IOException {
    String nf4 = "--set model.quantize=nf4 ";
    train("llama-lora", "one", SHORT, nf4, "--set train.save_every=1").succeeded();
    Object resume = set("train.resume", folder.resolve("one/checkpoints/step-1"));
    String sharded = "--ranks 2 --set zero_optimization.stage=3 ";
    train("llama-lora", "two", SHORT, nf4, resume, sharded).succeeded();

    assertThat(Invocation.metrics(folder.resolve("two")).getLast().get("loss").asDouble())
        .isCloseTo(
            Invocation.metrics(folder.resolve("one")).getLast().get("loss").asDouble(),
            withinPercentage(1e-3));
    double exact = loss("llama-lora");
    assertThat(loss("llama-lora", nf4)).isNotEqualTo(exact).isCloseTo(exact, withinPercentage(5));
    train("llama-lora", "exact", SHORT, resume).refused("another model.quantize");
    train("llama-lora", "whole", nf4, "--set model.adapter=null").refused("add an adapter");
    train("llama-lora", "int8", nf4, sharded, "--set zero_optimization.zero_quantized_weights=true")
        .refused("in 4 bits already");
  }

  @Test
  void aCheckpointHoldsTheAdapterAloneAndKnowsItsBase() throws IOException {
    String saving = SHORT + "--set train.save_every=1 --set zero_optimization.stage=3";
    train("llama-lora", "run", saving, "--ranks 2").succeeded();
    Path first = folder.resolve("run/checkpoints/step-1");
    JsonNode manifest = Invocation.JSON.readTree(first.resolve("manifest.json").toFile());
    assertThat(manifest.get("parameters").findValuesAsText("name"))
        .hasSameSizeAs(tensors(PEFT.resolve("adapter")))
        .allMatch(name -> name.contains(".lora_"));

    Path exported = folder.resolve("exported");
    Invocation.of("export", folder.resolve("run/checkpoints/step-2"), exported).succeeded();
    for (String file : List.of(CONFIG, WEIGHTS)) {
      assertThat(exported.resolve(file))
          .hasSameBinaryContentAs(folder.resolve("run/adapter").resolve(file));
    }
    Object resume = set("train.resume", first);
    train("llama-lora", "resumed", SHORT, resume).succeeded();
    assertThat(Invocation.metrics(folder.resolve("resumed")).getLast().get("loss").asDouble())
        .isCloseTo(
            Invocation.metrics(folder.resolve("run")).getLast().get("loss").asDouble(),
            withinPercentage(1e-4));

    Path other = Files.createDirectory(folder.resolve("other"));
    Files.copy(PEFT.resolve("model/config.json"), other.resolve("config.json"));
    byte[] weights = Files.readAllBytes(PEFT.resolve("model/model.safetensors"));
    weights[weights.length / 8 * 4] ^= 1;
    Files.write(other.resolve("model.safetensors"), weights);
    train("llama-lora", "refused", SHORT, resume, set("model.path", other))
        .refused("a base with other weights");
    train(
            "llama-lora",
            "scaled",
            SHORT,
            resume,
            NEW,
            "--set model.lora.r=4 --set model.lora.lora_alpha=16")
        .refused("lora_alpha");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "target_modules=[q_proj,query]; \"query\", which matches no layer",
        "target_modules=[proj]; \"proj\", which matches no layer",
        "target_modules=q_proj; regular expression for a whole name",
        "target_modules=(; is no regular expression",
        "target_modules=(.*)*(.*)*(.*)*(.*)*\\1\\2\\3x; takes too long",
        "target_modules=[q_proj,lm_head]; matches lm_head",
        "modules_to_save=[score]; \"score\", which matches no layer"
      })
  void aNameThatCannotBeFollowedIsRefused(String key, String message) {
    train("llama-lora", "run", NEW, "--set model.lora." + key).refused(message);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "use_dora; true; use_dora",
        "bias; \"all\"; bias",
        "rank_pattern; {\"q_proj\": 2}; rank_pattern",
        "layers_to_transform; 0; layers_to_transform",
        "init_lora_weights; \"pissa\"; init_lora_weights",
        "peft_type; \"IA3\"; peft_type",
        "of_a_later_version; 3; of_a_later_version",
        "r; 8; adapter_config.json asks for [8, 32]",
        "target_modules; [\"q_proj\"]; has no place for"
      })
  void anAdapterThatWeWouldGetWrongIsRefused(String key, String value, String message)
      throws IOException {
    ObjectNode config = (ObjectNode) config(PEFT.resolve("adapter"));
    Files.writeString(
        folder.resolve(CONFIG), config.set(key, Invocation.JSON.readTree(value)).toString());
    Files.copy(PEFT.resolve("adapter").resolve(WEIGHTS), folder.resolve(WEIGHTS));
    train("llama-lora", "run", set("model.adapter", folder)).refused(message);
  }

  @Test
  void noInputAndNoFileOfTheUsersIsReplaced() throws IOException {
    Path adapter = Files.createDirectories(folder.resolve("run/adapter"));
    Files.writeString(adapter.resolve(CONFIG), "mine");
    train("llama-lora", "run", SHORT, "--overwrite").refused(CONFIG, "is in the way");
    Files.delete(adapter.resolve(CONFIG));
    train("llama-lora", "run", SHORT).succeeded();
    train("llama-lora", "run", SHORT, "--overwrite", set("model.adapter", adapter))
        .refused("which this job starts from");
    Invocation.of("merge --overwrite", PEFT.resolve("model"), adapter, adapter)
        .refused("would be lost");
    train("llama-lora", "more", set("model.path", adapter)).refused("is an adapter");
    train("llama-lora", "more", "--set model.lora.r=2").refused("keep one of the two");
    train("llama-adamw", "more", "--set model.lora={}").refused("give a rank");

    train("llama-lora", "run", SHORT, "--overwrite --set model.adapter=null").succeeded();
    assertThat(adapter).doesNotExist();
  }

  @Test
  void overAMultimodalFolderTheNamesAreThoseOfItsTextModel() throws IOException {
    Path text = Invocation.reference("gemma3").resolve("model");
    Path whole = Files.createDirectory(folder.resolve("whole"));
    Files.copy(text.resolve("model.safetensors"), whole.resolve("model.safetensors"));
    Files.writeString(
        whole.resolve("config.json"),
        "{\"model_type\": \"gemma3\", \"text_config\": %s}"
            .formatted(Files.readString(text.resolve("config.json"))));
    Object model = set("model.path", whole);
    train("gemma3", "run", SHORT, NEW, model, "--set train.save_every=2").succeeded();
    Path exported = folder.resolve("exported");
    Invocation.of("export", folder.resolve("run/checkpoints/step-2"), exported).succeeded();

    String layer = "model.language_model.layers.0.self_attn.q_proj";
    assertThat(config(exported).get("target_modules").get(0).asText()).isEqualTo(layer);
    assertThat(tensors(exported)).contains("base_model.model." + layer + ".lora_A.weight");
    Invocation.of("merge", whole, exported, folder.resolve("merged")).succeeded();
  }
}
