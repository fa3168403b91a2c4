package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.host.Conversions;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Hugging Face folders, written and read. */
class FolderTest {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final String WEIGHTS = "model.safetensors";
  private static final String TOKENS = "transformer.wte.weight";
  private static final String GAIN = "transformer.ln_f.weight";

  private final LanguageModel model = Gpt2Test.small(true);
  private final Map<String, Parameter> tensors = new TreeMap<>();
  @TempDir Path root;
  private Path folder;

  @BeforeEach
  void writeTheModel() {
    folder = root.resolve("model");
    ModelWriter.write(model, FolderTest::inTwoPieces, folder);
    model.parameters().forEach(parameter -> tensors.put(parameter.name(), parameter));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void whatIsWrittenIsReadBack(boolean tied) throws IOException {
    LanguageModel written = Gpt2Test.small(tied);
    Files.writeString(folder.resolve("tokenizer.json"), "{}");
    ModelWriter.write(written, FolderTest::inTwoPieces, folder);
    assertHolds(written, 0);
    assertThat(root.toFile().list()).containsExactly("model");
    assertThat(folder.resolve("tokenizer.json")).exists();
    byte[] file = Files.readAllBytes(folder.resolve(WEIGHTS));
    long header = ByteBuffer.wrap(file).order(ByteOrder.LITTLE_ENDIAN).getLong();
    assertThat(file.length - 8 - header).isEqualTo(4 * written.parameterCount());
    assertThat(JSON.readTree(file, 8, (int) header).has("lm_head.weight")).isEqualTo(!tied);
  }

  @ParameterizedTest
  @CsvSource({"language_model.model., ''", "model.language_model., model."})
  void aMultimodalGemmaGivesItsTextModel(String text, String vision) throws IOException {
    String config =
        """
        {"model_type": "gemma3_text", "vocab_size": 13, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}""";
    LanguageModel gemma = Models.fromConfig(config, "the test's config", ModelOptions.of(1));
    tensors.clear();
    gemma.parameters().forEach(each -> tensors.put(each.name().replaceFirst("model.", text), each));
    tensors.put(
        vision + "vision_tower.patches.weight",
        Parameter.of("patches", Initializer.constant(1), 3));
    store(WEIGHTS, tensors, DataType.FP32, "F32");
    Files.writeString(
        folder.resolve("config.json"),
        "{\"model_type\": \"gemma3\", \"vision_config\": {}, \"text_config\": " + config + "}");
    assertHolds(gemma, 0);
    assertThat(Models.fromFolder(folder, ModelOptions.of(1)).configJson())
        .isEqualTo(gemma.configJson());
  }

  @Test
  void aFailedWriteLeavesNothing() {
    ModelWriter.Weights failing =
        (_, _) -> {
          throw new RunFailedException("a peer is lost");
        };
    assertThatThrownBy(() -> ModelWriter.write(model, failing, root.resolve("other")))
        .hasMessage("a peer is lost");
    assertThat(root.toFile().list()).containsExactly("model");
  }

  @ParameterizedTest
  @CsvSource({
    "FP16, 65520, too large for fp16",
    "BF16, -3.4e38, too large for bf16",
    "FP32, NaN, is broken",
    "BF16, Infinity, is broken"
  })
  void aWeightThatIsNotFiniteOnceRoundedIsNeverExported(DataType type, float value, String words) {
    ModelWriter.Weights broken =
        (parameter, sink) -> {
          float[] values = new float[(int) parameter.elements()];
          values[values.length - 1] = parameter.name().equals(GAIN) ? value : 65519;
          sink.accept(0, values);
        };
    ExportSettings export =
        new ExportSettings(type, Long.MAX_VALUE, ExportSettings.PLAIN.tokenizerAssets());
    assertThatThrownBy(() -> ModelWriter.write(model, broken, folder, export))
        .hasMessageContainingAll(GAIN, words);
    assertHolds(model, 0);
  }

  @ParameterizedTest
  @CsvSource({"FP32, F32, 0", "BF16, BF16, 0.004", "FP16, F16, 0.0005"})
  void shardsOfAnyTypeAreReadWithOldNamesAndMasks(DataType type, String dtype, float error)
      throws IOException {
    Files.delete(folder.resolve(WEIGHTS));
    tensors.put("h.0.attn.bias", Parameter.of("mask", Initializer.constant(1), 1, 1, 9, 9));
    tensors.put("h.0.attn.masked_bias", Parameter.of("fill", Initializer.constant(-1e4f)));
    tensors.put("lm_head.weight", tensors.get(TOKENS));
    Map<String, String> index = new TreeMap<>();
    Map<String, Map<String, Parameter>> shards = new TreeMap<>();
    tensors.forEach(
        (name, tensor) -> {
          String shard = "part-" + index.size() % 3 + ".safetensors";
          String old = name.replace("transformer.", "");
          index.put(old, shard);
          shards.computeIfAbsent(shard, _ -> new TreeMap<>()).put(old, tensor);
        });
    for (Map.Entry<String, Map<String, Parameter>> shard : shards.entrySet()) {
      store(shard.getKey(), shard.getValue(), type, dtype);
    }
    JSON.writeValue(folder.resolve(WEIGHTS + ".index.json").toFile(), Map.of("weight_map", index));
    assertHolds(model, error);

    Files.delete(folder.resolve("part-1.safetensors"));
    assertRefused("part-1.safetensors", "download");
  }

  @Test
  void aMissingTensorIsRefused() throws IOException {
    tensors.remove(GAIN);
    assertTensorsRefused("lacks the tensor " + GAIN);
  }

  @Test
  void anUnexpectedTensorIsRefused() throws IOException {
    tensors.put("score.weight", tensors.get(GAIN));
    assertTensorsRefused("no place for (score.weight)");
  }

  @Test
  void aMisshapenTensorIsRefused() throws IOException {
    tensors.put(GAIN, Parameter.of(GAIN, Initializer.constant(1), 5, 2));
    assertTensorsRefused(GAIN, "[5, 2]", "[10]");
  }

  @Test
  void aTiedHeadWithValuesOfItsOwnIsRefused() throws IOException {
    tensors.put("lm_head.weight", Parameter.of("head", Initializer.constant(1), 13, 10));
    assertTensorsRefused("lm_head.weight", "tie_word_embeddings");
  }

  @ParameterizedTest
  @CsvSource({"I32, not supported", "F16, damaged"})
  void aTypeThatDoesNotFitIsRefused(String dtype, String fault) throws IOException {
    store(WEIGHTS, tensors, DataType.FP32, dtype);
    assertRefused(TOKENS, fault);
  }

  @Test
  void aTruncatedFileIsRefused() throws IOException {
    byte[] whole = Files.readAllBytes(folder.resolve(WEIGHTS));
    for (int length : new int[] {0, 5, 8, 100, whole.length - 1}) {
      Files.write(folder.resolve(WEIGHTS), Arrays.copyOf(whole, length));
      assertRefused(WEIGHTS + " is truncated", "download");
    }
  }

  @Test
  void otherKindsOfFileAreRecognized() throws IOException {
    Path file = folder.resolve(WEIGHTS);
    Files.writeString(file, "version https://git-lfs.github.com/spec/v1\nsize 548105171\n");
    assertRefused("git lfs pull");
    Files.writeString(file, "\0\0\0\0\1\0\0\0{}");
    assertRefused("4294967296 bytes", "limit");
    Files.writeString(file, "PK\3\4 and an archive");
    assertRefused("pickle", "save_pretrained");
    Files.move(file, folder.resolve("pytorch_model.bin"));
    assertRefused("pytorch_model.bin", "save_pretrained");
    Files.delete(folder.resolve("pytorch_model.bin"));
    assertRefused("neither " + WEIGHTS);
    Files.delete(folder.resolve("config.json"));
    assertRefused("config.json", "model.path");
  }

  @Test
  void aDamagedHeaderIsRefusedOrMeansTheSame() throws IOException {
    byte[] whole = Files.readAllBytes(folder.resolve(WEIGHTS));
    int header = whole.length - 4 * (int) model.parameterCount();
    byte[] likely = "0123456789-.e,:\"[]{} \0".getBytes(StandardCharsets.UTF_8);
    Random random = new Random(1);
    for (int trial = 0; trial < 300; trial++) {
      byte[] damaged = whole.clone();
      damaged[random.nextInt(header)] = likely[random.nextInt(likely.length)];
      Files.delete(folder.resolve(WEIGHTS));
      Files.write(folder.resolve(WEIGHTS), damaged);
      Throwable refusal = catchThrowable(() -> assertHolds(model, 0));
      if (refusal != null) {
        assertThat(refusal).isInstanceOf(BadInputException.class);
      }
    }
  }

  private static void inTwoPieces(Parameter parameter, WeightSink sink) {
    float[] values = PlainRun.firstValues(parameter);
    sink.accept(0, Arrays.copyOf(values, 3));
    sink.accept(3, Arrays.copyOfRange(values, 3, values.length));
  }

  private void store(String file, Map<String, Parameter> named, DataType type, String dtype)
      throws IOException {
    Map<String, Object> header = new TreeMap<>();
    byte[] data =
        new byte[(int) named.values().stream().mapToLong(Parameter::elements).sum() * type.bytes()];
    long start = 0;
    for (Map.Entry<String, Parameter> entry : named.entrySet()) {
      float[] values = PlainRun.firstValues(entry.getValue());
      long end = start + (long) values.length * type.bytes();
      Conversions.narrow(type, MemorySegment.ofArray(data), start, values, 0, values.length);
      header.put(
          entry.getKey(),
          Map.of(
              "dtype",
              dtype,
              "shape",
              entry.getValue().shape(),
              "data_offsets",
              List.of(start, end)));
      start = end;
    }
    byte[] json = JSON.writeValueAsBytes(header);
    ByteBuffer bytes =
        ByteBuffer.allocate(8 + json.length + data.length).order(ByteOrder.LITTLE_ENDIAN);
    Files.write(folder.resolve(file), bytes.putLong(json.length).put(json).put(data).array());
  }

  private void assertHolds(LanguageModel expected, float error) {
    List<Parameter> loaded = Models.fromFolder(folder, ModelOptions.of(1)).parameters();
    assertThat(loaded).hasToString(expected.parameters().toString());
    for (int i = 0; i < loaded.size(); i++) {
      float[] values = PlainRun.firstValues(expected.parameters().get(i));
      float[] range = new float[values.length - 3];
      loaded.get(i).initializer().fill(3, range);
      assertThat(range)
          .containsExactly(Arrays.copyOfRange(values, 3, values.length), within(error));
    }
  }

  private void assertTensorsRefused(String... words) throws IOException {
    store(WEIGHTS, tensors, DataType.FP32, "F32");
    assertRefused(words);
  }

  private void assertRefused(String... words) {
    assertThatThrownBy(() -> Models.fromFolder(folder, ModelOptions.of(1)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(words);
  }
}
