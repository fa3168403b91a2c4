package io.zero4j.runtime.op;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Workers;
import java.lang.foreign.Arena;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The Java bodies of matrix products and attention, against their formulas in float64. */
class HostProductsTest {
  private final Random random = new Random(1);
  private final Workers workers = new Workers(3);

  @AfterEach
  void stopWorkers() {
    workers.close();
  }

  @ParameterizedTest
  @CsvSource({
    "FP32, 1, 1, 1, false, false", "FP32, 531, 7, 270, false, true",
        "FP32, 13, 1100, 5, true, false",
    "BF16, 270, 9, 531, true, true", "BF16, 5, 1100, 13, false, true",
        "FP16, 33, 515, 17, true, false"
  })
  void productAddsBiasAndAccumulates(
      DataType type, int rows, int depth, int columns, boolean flipLeft, boolean flipRight) {
    Matrix left = new Matrix(random(type, rows * depth), rows, depth, flipLeft);
    Matrix right = new Matrix(random(type, depth * columns), depth, columns, flipRight);
    Buffer bias = random(type, columns);
    Buffer result = random(type, rows * columns);
    double[] a = values(left.buffer());
    double[] b = values(right.buffer());
    double[] c = values(bias);
    double[] expected = values(result);
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) {
        expected[i * columns + j] += c[j];
        for (int k = 0; k < depth; k++) {
          expected[i * columns + j] +=
              a[flipLeft ? k * rows + i : i * depth + k]
                  * b[flipRight ? j * depth + k : k * columns + j];
        }
      }
    }
    new Gemm(left, right, result, bias, result).run(workers);
    assertClose(result, expected);
  }

  @Test
  void productDoesNotDependOnTheNumberOfThreads() {
    Matrix left = Matrix.of(random(DataType.FP32, 600 * 70), 70);
    Buffer[] results = {random(DataType.FP32, 600 * 600), random(DataType.FP32, 600 * 600)};
    new Gemm(left, left.transpose(), results[0]).run(workers);
    try (Workers one = new Workers(1)) {
      new Gemm(left, left.transpose(), results[1]).run(one);
    }
    assertThat(results[0].segment().mismatch(results[1].segment())).isEqualTo(-1);
  }

  @ParameterizedTest
  @CsvSource({
    "FP32, 1, 1, 1, 1, 1, true, 1",
    "FP32, 2, 131, 4, 2, 5, true, 131",
    "BF16, 2, 70, 3, 3, 8, true, 70",
    "FP32, 2, 70, 4, 2, 5, false, 70",
    "FP32, 2, 131, 4, 2, 5, true, 9"
  })
  void attentionMatchesItsFormulaAndItsSlopes(
      DataType type,
      int batch,
      int length,
      int heads,
      int keyHeads,
      int size,
      boolean causal,
      int window) {
    AttentionShape shape =
        new AttentionShape(
            batch, length, heads, keyHeads, size, causal, window, (float) (1 / Math.sqrt(size)));
    Buffer packed = random(type, batch * length * shape.packedWidth());
    Buffer output = random(type, batch * length * shape.outputWidth());
    Buffer outputGradient = random(type, output.elements());
    Buffer packedGradient = random(type, packed.elements());
    Buffer scratch = random(DataType.FP32, shape.backwardScratchElements());
    AttentionForward forward =
        new AttentionForward(shape, packed, output, random(DataType.FP32, shape.queries()));
    forward.run(workers);
    new AttentionBackward(forward, outputGradient, packedGradient, scratch).run(workers);

    double[] input = values(packed);
    double[] base = attend(shape, input);
    assertClose(output, base);
    double[] incoming = values(outputGradient);
    double[] gradient = values(packedGradient);
    for (int probe = 0; probe < 30; probe++) {
      int at = random.nextInt(input.length);
      double[] nudged = input.clone();
      nudged[at] += 1e-6;
      double[] moved = attend(shape, nudged);
      double slope =
          IntStream.range(0, base.length)
              .mapToDouble(i -> (moved[i] - base[i]) * incoming[i] / 1e-6)
              .sum();
      assertThat(gradient[at]).isCloseTo(slope, within(tolerance(type) * (1 + Math.abs(slope))));
    }
  }

  private static double[] attend(AttentionShape shape, double[] packed) {
    int size = shape.headSize();
    double[] output = new double[(int) shape.queries() * size];
    for (int token = 0; token < shape.batch() * shape.length(); token++) {
      for (int head = 0; head < shape.heads(); head++) {
        int at = (token * shape.heads() + head) * size;
        int keyHead = shape.heads() + head / (shape.heads() / shape.keyHeads());
        double total = 0;
        int start = token - token % shape.length();
        for (int seen = Math.max(start, token + 1 - shape.window());
            seen < (shape.causal() ? token + 1 : start + shape.length());
            seen++) {
          int key = seen * shape.packedWidth() + keyHead * size;
          double score = 0;
          for (int i = 0; i < size; i++) {
            score += packed[token * shape.packedWidth() + head * size + i] * packed[key + i];
          }
          double weight = Math.exp(score / Math.sqrt(size));
          total += weight;
          for (int i = 0; i < size; i++) {
            output[at + i] += weight * packed[key + shape.keyHeads() * size + i];
          }
        }
        for (int i = 0; i < size; i++) {
          output[at + i] /= total;
        }
      }
    }
    return output;
  }

  private static void assertClose(Buffer buffer, double[] expected) {
    double[] actual = values(buffer);
    double worst =
        IntStream.range(0, expected.length)
            .mapToDouble(i -> Math.abs(actual[i] - expected[i]) / (1 + Math.abs(expected[i])))
            .max()
            .orElseThrow();
    assertThat(worst).isLessThan(tolerance(buffer.type()));
  }

  private static double tolerance(DataType type) {
    return type == DataType.FP32 ? 2e-5 : 8e-3;
  }

  private Buffer random(DataType type, long elements) {
    Buffer buffer = Buffer.wrap(Arena.ofAuto().allocate(elements * type.bytes(), 16), type);
    float[] values = new float[(int) elements];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(-1, 1);
    }
    buffer.write(0, values, 0, values.length);
    return buffer;
  }

  private static double[] values(Buffer buffer) {
    float[] values = new float[(int) buffer.elements()];
    buffer.read(0, values, 0, values.length);
    return IntStream.range(0, values.length).mapToDouble(i -> values[i]).toArray();
  }
}
