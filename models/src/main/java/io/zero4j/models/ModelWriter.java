package io.zero4j.models;

import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.Safetensors;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.file.Replacement;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.UnaryOperator;

/**
 * Saves a model as a Hugging Face folder, holding only a piece of its weights at a time. Reading
 * weights is collective, so while one rank calls {@link #write}, the others read each parameter.
 */
public final class ModelWriter {
  private static final int PIECE_ELEMENTS = 1 << 18;
  private static final Map<DataType, String> TORCH_TYPES =
      Map.of(DataType.FP32, "float32", DataType.BF16, "bfloat16", DataType.FP16, "float16");

  /** Where the weights come from, such as {@code engine::readWeights}. */
  @FunctionalInterface
  public interface Weights {
    /** Hands all of a parameter's elements to {@code sink}, in order and without padding. */
    void read(Parameter parameter, WeightSink sink);
  }

  /**
   * What a folder is to hold.
   *
   * @param shards each file's parameters, in order
   * @param spelling gives a parameter's name in its file
   */
  public record FolderLayout(
      Map<String, List<Parameter>> shards,
      UnaryOperator<String> spelling,
      String configName,
      String config) {}

  private final Path folder;
  private final Replacement.Output out;
  private final Buffer piece;

  /** The elements of the current parameter that are in the file. */
  private long written;

  private ModelWriter(Path folder, Replacement.Output out, DataType type) {
    this.folder = folder;
    this.out = out;
    piece =
        Buffer.wrap(
            Arena.ofAuto().allocate((long) PIECE_ELEMENTS * type.bytes(), Long.BYTES), type);
  }

  /** Writes {@code folder} with one file of fp32 weights. */
  public static void write(LanguageModel model, Weights weights, Path folder) {
    write(model, weights, folder, ExportSettings.PLAIN);
  }

  /**
   * Writes {@code folder}, whole or not at all. It replaces an earlier export there, and loses no
   * file of the user's: see {@link ExportFolder}.
   *
   * @throws BadInputException if a weight is not finite in the type of the export
   * @throws RunFailedException if the files cannot be written
   */
  public static void write(
      LanguageModel model, Weights weights, Path folder, ExportSettings export) {
    String dtype = Objects.requireNonNull(TORCH_TYPES.get(export.type()));
    String config = ConfigFile.parse(model.configJson(), ConfigFile.NAME).withType(dtype);
    Map<String, List<Parameter>> shards = shards(model.parameters(), export);
    write(
        new FolderLayout(shards, UnaryOperator.identity(), ConfigFile.NAME, config),
        weights,
        folder,
        export);
  }

  /** The same for any {@code layout}. */
  public static void write(
      FolderLayout layout, Weights weights, Path folder, ExportSettings export) {
    ExportFolder target = new ExportFolder(folder);
    try (Replacement files = target.owned().replace()) {
      long bytes = 0;
      for (Map.Entry<String, List<Parameter>> shard : layout.shards.entrySet()) {
        try (Replacement.Output out = files.create(shard.getKey())) {
          out.write(Safetensors.header(shard.getValue(), layout.spelling, export.type()));
          ModelWriter writer = new ModelWriter(folder, out, export.type());
          for (Parameter parameter : shard.getValue()) {
            writer.append(parameter, weights);
            bytes += parameter.elements() * export.type().bytes();
          }
        }
      }
      if (layout.shards.size() > 1) {
        String index = Safetensors.index(layout.shards, bytes);
        files.write(Safetensors.INDEX, index.getBytes(StandardCharsets.UTF_8));
      }
      for (Map.Entry<String, byte[]> asset : export.tokenizerAssets().files().entrySet()) {
        files.write(asset.getKey(), asset.getValue());
      }
      // Last, since no reader takes a folder without it.
      files.write(layout.configName, layout.config.getBytes(StandardCharsets.UTF_8));
      files.commit(target.outdated());
    } catch (IOException e) {
      throw failure(folder, e);
    }
  }

  /**
   * Returns if some of a parameter's values are all finite once they are rounded to {@code type}.
   *
   * @throws BadInputException with the first that is not
   */
  public static void requireFinite(Parameter parameter, float[] values, DataType type) {
    // The least magnitudes that round to infinity.
    float limit =
        type == DataType.FP16
            ? 65520
            : type == DataType.BF16 ? 0x1.ffp127f : Float.POSITIVE_INFINITY;
    for (float value : values) {
      if (!(Math.abs(value) < limit)) {
        throw new BadInputException(
            Float.isFinite(value)
                ? "%s holds %s, which is too large for %s: export in a wider type"
                    .formatted(parameter.name(), value, type)
                : "%s holds %s, so the model is broken and is not exported: use an earlier checkpoint"
                    .formatted(parameter.name(), value));
      }
    }
  }

  /** Each file's parameters, in order. */
  private static Map<String, List<Parameter>> shards(
      List<Parameter> parameters, ExportSettings export) {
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
    weights.read(
        parameter,
        (first, values) -> {
          requireFinite(parameter, values, piece.type());
          append(first, values);
        });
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
        out.write(piece.slice(0, count).segment().asByteBuffer());
      }
    } catch (IOException e) {
      throw failure(folder, e);
    }
    written += values.length;
  }

  private static RunFailedException failure(Path folder, IOException cause) {
    return new RunFailedException(
        "the model cannot be written to %s (%s): check the free space and the permissions there"
            .formatted(folder, cause),
        cause);
  }
}
