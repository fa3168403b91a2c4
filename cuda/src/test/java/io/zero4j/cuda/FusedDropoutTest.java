package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.DropoutMask;
import io.zero4j.runtime.testing.Bench;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * cuDNN's masks are its own, so they are read from the output: with identity values, that is the
 * weights.
 */
@Tag("gpu")
class FusedDropoutTest {
  private static final float RATE = 0.25f;

  @ParameterizedTest
  @ValueSource(ints = {64, 128})
  void backwardUsesTheMaskOfForwardWhichFollowsTheKey(int size) {
    AttentionShape shape = new AttentionShape(1, size, 1, 1, size);
    float[] values = new float[3 * size * size];
    Random random = new Random(1);
    for (int i = 0; i < values.length; i++) {
      int column = i % (3 * size);
      values[i] =
          column < 2 * size
              ? random.nextInt(-8, 9) / 8f
              : column - 2 * size == i / (3 * size) ? 1 : 0;
    }
    try (Device device = Bench.openGpu();
        Bench bench = new Bench(device)) {
      Buffer keys = bench.ints(7, -9).as(DataType.INT64);
      AttentionForward plain =
          new AttentionForward(
              shape,
              bench.floats(DataType.BF16, values),
              bench.zeros(DataType.BF16, (long) size * size),
              bench.zeros(DataType.FP32, size));
      AttentionForward forward = plain.with(new DropoutMask(RATE, keys));
      AttentionBackward backward =
          new AttentionBackward(
              forward,
              bench.random(DataType.BF16, (long) size * size, 1),
              bench.zeros(DataType.BF16, values.length),
              bench.zeros(DataType.FP32, shape.backwardScratchElements()));
      bench.run(plain);
      double[] weights = bench.read(plain.output());
      try (Graph graph =
          device.instantiate(
              bench.stream(),
              List.of(
                  new Command.Run(bench.stream(), forward),
                  new Command.Run(bench.stream(), backward)))) {
        assertThat(graph.describe().orElseThrow())
            .contains("cudnn")
            .doesNotContain("key_gradients");
        graph.launch();
        double[] dropped = bench.read(forward.output());
        assertThat(
                Arrays.stream(dropped).filter(weight -> weight != 0).count()
                    / (size * (size + 1) / 2.0))
            .isCloseTo(1 - RATE, within(0.04));
        assertThat(dropped)
            .containsExactly(
                IntStream.range(0, dropped.length)
                    .mapToDouble(i -> dropped[i] == 0 ? 0 : weights[i] / (1 - RATE))
                    .toArray(),
                within(0.02));
        assertThat(bench.read(backward.packedGradient()))
            .containsExactly(
                gradient(size, values, weights, dropped, bench.read(backward.outputGradient())),
                within(0.04));
        bench.run(new Copy(bench.ints(8, -9).as(DataType.INT64), keys));
        graph.launch();
        assertThat(bench.read(forward.output())).isNotEqualTo(dropped);
      }
    }
  }

  private static double[] gradient(
      int size, float[] packed, double[] weights, double[] dropped, double[] upstream) {
    double[] gradient = new double[packed.length];
    for (int query = 0; query < size; query++) {
      int row = query * size;
      double mean =
          IntStream.range(row, row + size).mapToDouble(i -> dropped[i] * upstream[i]).sum();
      for (int key = 0; key <= query; key++) {
        double ofScore =
            (dropped[row + key] * upstream[row + key] - weights[row + key] * mean)
                / Math.sqrt(size);
        for (int i = 0; i < size; i++) {
          gradient[3 * row + i] += ofScore * packed[(3 * key + 1) * size + i];
          gradient[(3 * key + 1) * size + i] += ofScore * packed[3 * row + i];
          gradient[(3 * key + 2) * size + i] += dropped[row + key] * upstream[row + i];
        }
      }
    }
    return gradient;
  }
}
