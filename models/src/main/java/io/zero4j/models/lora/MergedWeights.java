package io.zero4j.models.lora;

import io.zero4j.models.ExportSettings;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.ModelWriter;
import io.zero4j.models.Models;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * A base's weights with its adapter added in. It holds one layer's two low-rank matrices and a few
 * rows of the base at a time.
 */
public final class MergedWeights implements ModelWriter.Weights {
  private static final int PIECE_ELEMENTS = 1 << 20;

  private final Map<String, Parameter> stored = new HashMap<>();
  private final float scale;
  private final boolean transposed;

  /** A change of a weight: {@code left}, rows x rank, times {@code right}, rank x columns. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared, and never leaves this class.
  private record Product(float[] left, float[] right, int rank) {}

  private MergedWeights(Adapter adapter) {
    adapter.model().parameters().forEach(parameter -> stored.put(parameter.name(), parameter));
    scale = (float) adapter.scale();
    transposed = adapter.isTransposed();
  }

  /** Writes a Hugging Face folder that computes what the adapter does on its base. */
  public static void write(Adapter adapter, Path folder, ExportSettings export) {
    ModelWriter.write(
        Models.fromConfig(adapter.model().configJson(), ConfigFile.NAME, ModelOptions.of(0)),
        new MergedWeights(adapter),
        folder,
        export);
  }

  @Override
  public void read(Parameter parameter, WeightSink sink) {
    Parameter weight = named(parameter.name());
    Optional<Product> change = changeOf(weight);
    int columns = Math.toIntExact(weight.shape().getLast());
    long piece = (long) Math.ceilDiv(PIECE_ELEMENTS, columns) * columns;
    for (long first = 0; first < weight.elements(); first += piece) {
      float[] values = new float[(int) Math.min(piece, weight.elements() - first)];
      weight.initializer().fill(first, values);
      int firstRow = (int) (first / columns);
      change.ifPresent(
          product ->
              IntStream.range(0, values.length / columns)
                  .parallel()
                  .forEach(row -> addRow(product, firstRow + row, values, row * columns)));
      sink.accept(first, values);
    }
  }

  /** Sums apart from the weights, beside which each term alone could be rounded away. */
  private void addRow(Product product, int row, float[] values, int at) {
    float[] sum = new float[product.right.length / product.rank];
    for (int k = 0; k < product.rank; k++) {
      float factor = product.left[row * product.rank + k];
      for (int column = 0; column < sum.length; column++) {
        sum[column] += factor * product.right[k * sum.length + column];
      }
    }
    for (int column = 0; column < sum.length; column++) {
      values[at + column] += scale * sum[column];
    }
  }

  private Optional<Product> changeOf(Parameter weight) {
    String module = PeftModules.of(weight);
    Parameter down = stored.get(module + ".lora_A.weight");
    if (down == null || weight.shape().size() != 2) {
      return Optional.empty();
    }
    Parameter up = named(module + ".lora_B.weight");
    int rank = Math.toIntExact(down.shape().getFirst());
    return Optional.of(
        transposed
            ? new Product(transpose(down), transpose(up), rank)
            : new Product(valuesOf(up), valuesOf(down), rank));
  }

  private Parameter named(String name) {
    return Objects.requireNonNull(stored.get(name));
  }

  private static float[] valuesOf(Parameter matrix) {
    float[] values = new float[Math.toIntExact(matrix.elements())];
    matrix.initializer().fill(0, values);
    return values;
  }

  private static float[] transpose(Parameter matrix) {
    float[] values = valuesOf(matrix);
    float[] result = new float[values.length];
    int rows = Math.toIntExact(matrix.shape().getFirst());
    int columns = values.length / rows;
    for (int i = 0; i < values.length; i++) {
      result[i % columns * rows + i / columns] = values[i];
    }
    return result;
  }
}
