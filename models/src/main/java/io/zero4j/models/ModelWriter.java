package io.zero4j.models;

import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.Safetensors;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import java.io.Closeable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.List;

/**
 * Saves a model as a Hugging Face folder of fp32 weights, holding only a piece of them at a time.
 * Reading weights is collective, so one rank calls {@link #write} while the others {@link #assist}.
 */
public final class ModelWriter {
  private static final int PIECE_ELEMENTS = 1 << 18;
  private static final List<String> FILES = List.of(Safetensors.NAME, ConfigFile.NAME);

  /** Where the weights come from, such as {@code engine::readWeights}. */
  @FunctionalInterface
  public interface Weights {
    /** Hands all of a parameter's elements to {@code sink}, in order and without padding. */
    void read(Parameter parameter, WeightSink sink);
  }

  private final Path folder;
  private final FileChannel out;
  private final ByteBuffer piece =
      ByteBuffer.allocate(PIECE_ELEMENTS * Float.BYTES).order(ByteOrder.LITTLE_ENDIAN);

  /** The elements of the current parameter that are in the file. */
  private long written;

  private ModelWriter(Path folder, FileChannel out) {
    this.folder = folder;
    this.out = out;
  }

  /**
   * Writes {@code folder}, which appears whole or not at all. If it is there already, its config
   * and weights are each replaced at once, and its other files stay.
   *
   * @throws RunFailedException if the files cannot be written
   */
  public static void write(LanguageModel model, Weights weights, Path folder) {
    Path draft = folder.resolveSibling(folder.getFileName() + ".partial");
    try (Closeable _ = () -> discard(draft)) {
      Files.createDirectories(draft);
      try (FileChannel out = create(draft.resolve(ConfigFile.NAME))) {
        writeFully(
            out,
            StandardCharsets.UTF_8.encode(
                ConfigFile.parse(model.configJson(), ConfigFile.NAME).withType("float32")));
        out.force(true);
      }
      try (FileChannel out = create(draft.resolve(Safetensors.NAME))) {
        writeFully(out, Safetensors.header(model.parameters()));
        ModelWriter writer = new ModelWriter(folder, out);
        model.parameters().forEach(parameter -> writer.append(parameter, weights));
        out.force(true);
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
        piece.clear().asFloatBuffer().put(values, done, count);
        writeFully(out, piece.limit(count * Float.BYTES));
      }
    } catch (IOException e) {
      throw failure(folder, e);
    }
    written += values.length;
  }

  private static FileChannel create(Path file) throws IOException {
    return FileChannel.open(
        file,
        StandardOpenOption.CREATE,
        StandardOpenOption.TRUNCATE_EXISTING,
        StandardOpenOption.WRITE);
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
    for (String name : FILES) {
      Files.move(draft.resolve(name), folder.resolve(name), StandardCopyOption.ATOMIC_MOVE);
    }
  }

  private static void discard(Path draft) throws IOException {
    for (String name : FILES) {
      Files.deleteIfExists(draft.resolve(name));
    }
    Files.deleteIfExists(draft);
  }

  private static RunFailedException failure(Path folder, IOException cause) {
    return new RunFailedException(
        "the model cannot be written to "
            + folder
            + " ("
            + cause
            + "): check the free space and the permissions there",
        cause);
  }
}
