package io.zero4j.models;

import io.zero4j.models.file.Companions;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.Safetensors;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import java.io.Closeable;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Saves a model as a Hugging Face folder, holding only a piece of its weights at a time. Reading
 * weights is collective, so one rank calls {@link #write} while the others {@link #assist}.
 */
public final class ModelWriter {
  private static final int PIECE_ELEMENTS = 1 << 18;
  private static final Pattern MODEL_FILES =
      Pattern.compile(
          "config\\.json|model(-\\d+-of-\\d+)?\\.safetensors|model\\.safetensors\\.index\\.json");
  private static final Map<DataType, String> TORCH_TYPES =
      Map.of(DataType.FP32, "float32", DataType.BF16, "bfloat16", DataType.FP16, "float16");

  /** Where the weights come from, such as {@code engine::readWeights}. */
  @FunctionalInterface
  public interface Weights {
    /** Hands all of a parameter's elements to {@code sink}, in order and without padding. */
    void read(Parameter parameter, WeightSink sink);
  }

  private final Path folder;
  private final FileChannel out;
  private final Buffer piece;

  /** The elements of the current parameter that are in the file. */
  private long written;

  private ModelWriter(Path folder, FileChannel out, DataType type) {
    this.folder = folder;
    this.out = out;
    piece =
        Buffer.wrap(
            Arena.ofAuto().allocate((long) PIECE_ELEMENTS * type.bytes(), Long.BYTES), type);
  }

  /** Writes {@code folder} with one file of fp32 weights. */
  public static void write(LanguageModel model, Weights weights, Path folder) {
    write(model, weights, folder, Export.PLAIN);
  }

  /**
   * Writes {@code folder}, which appears whole or not at all. If it is there already, the files of
   * its model are each replaced at once, and its other files stay.
   *
   * @throws RunFailedException if the files cannot be written
   */
  public static void write(LanguageModel model, Weights weights, Path folder, Export export) {
    Path draft = folder.resolveSibling("." + folder.getFileName() + ".zero4j-partial");
    try (Closeable _ = () -> discard(draft)) {
      discard(draft);
      Files.createDirectories(draft);
      String dtype = Objects.requireNonNull(TORCH_TYPES.get(export.type()));
      writeText(
          draft.resolve(ConfigFile.NAME),
          ConfigFile.parse(model.configJson(), ConfigFile.NAME).withType(dtype));
      Map<String, List<Parameter>> shards = shards(model.parameters(), export);
      for (Map.Entry<String, List<Parameter>> shard : shards.entrySet()) {
        try (FileChannel out = create(draft.resolve(shard.getKey()))) {
          writeFully(out, Safetensors.header(shard.getValue(), export.type()));
          ModelWriter writer = new ModelWriter(folder, out, export.type());
          shard.getValue().forEach(parameter -> writer.append(parameter, weights));
          out.force(true);
        }
      }
      if (shards.size() > 1) {
        writeText(
            draft.resolve(Safetensors.INDEX),
            Safetensors.index(shards, model.parameterCount() * export.type().bytes()));
      }
      for (Map.Entry<String, byte[]> companion : export.companions().files().entrySet()) {
        Path file = draft.resolve(companion.getKey());
        Files.createDirectories(Objects.requireNonNull(file.getParent()));
        Files.write(file, companion.getValue());
      }
      publish(draft, folder);
    } catch (IOException e) {
      throw failure(folder, e);
    }
  }

  /** Makes the same reads as {@link #write}, and drops their values. */
  public static void assist(LanguageModel model, Weights weights) {
    model.parameters().forEach(parameter -> weights.read(parameter, (_, _) -> {}));
  }

  /** The config and the weights that are in a folder. */
  public static List<Path> modelFiles(Path folder) {
    return list(folder).stream()
        .filter(file -> MODEL_FILES.matcher(file.getFileName().toString()).matches())
        .toList();
  }

  /** Each file's parameters, in order. */
  private static Map<String, List<Parameter>> shards(List<Parameter> parameters, Export export) {
    List<List<Parameter>> shards = new ArrayList<>();
    long room = 0;
    for (Parameter parameter : parameters) {
      long bytes = parameter.elements() * export.type().bytes();
      if (bytes > room) {
        shards.add(new ArrayList<>());
        room = export.shardBytes();
      }
      shards.getLast().add(parameter);
      room -= bytes;
    }
    Map<String, List<Parameter>> named = new LinkedHashMap<>();
    for (List<Parameter> shard : shards) {
      named.put(
          shards.size() == 1
              ? Safetensors.NAME
              : String.format(
                  Locale.ROOT, "model-%05d-of-%05d.safetensors", named.size() + 1, shards.size()),
          shard);
    }
    return named;
  }

  private void append(Parameter parameter, Weights weights) {
    written = 0;
    weights.read(parameter, this::append);
    if (written != parameter.elements()) {
      throw new IllegalStateException(written + " elements were given for " + parameter);
    }
  }

  private void append(long first, float[] values) {
    if (first != written) {
      throw new IllegalStateException("element " + first + " was given in place of " + written);
    }
    try {
      for (int done = 0; done < values.length; done += PIECE_ELEMENTS) {
        int count = Math.min(PIECE_ELEMENTS, values.length - done);
        piece.write(0, values, done, count);
        writeFully(out, piece.slice(0, count).segment().asByteBuffer());
      }
    } catch (IOException e) {
      throw failure(folder, e);
    }
    written += values.length;
  }

  private static void writeText(Path file, String text) throws IOException {
    try (FileChannel out = create(file)) {
      writeFully(out, StandardCharsets.UTF_8.encode(text));
      out.force(true);
    }
  }

  private static FileChannel create(Path file) throws IOException {
    return FileChannel.open(file, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE);
  }

  private static void writeFully(FileChannel out, ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      out.write(bytes);
    }
  }

  private static void publish(Path draft, Path folder) throws IOException {
    if (!Files.exists(folder)) {
      Files.move(draft, folder, StandardCopyOption.ATOMIC_MOVE);
      return;
    }
    // Left in place, an older model's files could be loaded instead of the new ones.
    Set<Path> stale = new HashSet<>(modelFiles(folder));
    if (Files.exists(draft.resolve(Companions.TOKENIZER))) {
      Companions.TOKENIZER_FILES.forEach(name -> stale.add(folder.resolve(name)));
    }
    for (Path file : list(draft)) {
      if (Files.isDirectory(file)) {
        publish(file, folder.resolve(file.getFileName()));
        continue;
      }
      stale.remove(
          Files.move(file, folder.resolve(file.getFileName()), StandardCopyOption.ATOMIC_MOVE));
    }
    for (Path file : stale) {
      Files.deleteIfExists(file);
    }
  }

  private static void discard(Path draft) throws IOException {
    for (Path file : list(draft)) {
      discard(file);
    }
    Files.deleteIfExists(draft);
  }

  private static List<Path> list(Path folder) {
    if (!Files.isDirectory(folder)) {
      return List.of();
    }
    try (Stream<Path> files = Files.list(folder)) {
      return files.sorted().toList();
    } catch (IOException e) {
      throw failure(folder, e);
    }
  }

  private static RunFailedException failure(Path folder, IOException cause) {
    return new RunFailedException(
        "the model cannot be written to %s (%s): check the free space and the permissions there"
            .formatted(folder, cause),
        cause);
  }
}
