package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * Runs ops on the GPU and as their Java bodies, on the same inputs, and compares all that they
 * write.
 */
public final class KernelOracle {
  private KernelOracle() {}

  /** The error to allow in one rounding to {@code type}, with some to spare. */
  public static double tolerance(DataType type) {
    return switch (type) {
      case BF16 -> 1e-2;
      case FP16 -> 2e-3;
      default -> 1e-5;
    };
  }

  /**
   * Builds the op once on each device.
   *
   * @param tolerance the largest distance between two results, relative to the length of Java's
   */
  public static void check(double tolerance, Function<Bench, Op> build) {
    checkAll(tolerance, bench -> List.of(build.apply(bench)));
  }

  /** The same for ops that run in turn. */
  public static void checkAll(double tolerance, Function<Bench, List<Op>> build) {
    List<Map.Entry<String, double[]>> expected =
        outputs(new CpuDevice(Runtime.getRuntime().availableProcessors()), build);
    List<Map.Entry<String, double[]>> actual = outputs(Bench.openGpu(), build);
    assertThat(actual).isNotEmpty().hasSameSizeAs(expected);
    for (int i = 0; i < expected.size(); i++) {
      assertThat(distance(actual.get(i).getValue(), expected.get(i).getValue()))
          .as(expected.get(i).getKey())
          .isLessThanOrEqualTo(tolerance);
    }
  }

  /** Equal infinities and NaNs count as no distance; unequal ones as an endless one. */
  private static double distance(double[] actual, double[] expected) {
    double off = 0;
    double length = Double.MIN_NORMAL;
    for (int i = 0; i < expected.length; i++) {
      if (Double.isFinite(expected[i]) && Double.isFinite(actual[i])) {
        off += Math.pow(actual[i] - expected[i], 2);
        length += expected[i] * expected[i];
      } else if (Double.compare(actual[i], expected[i]) != 0) {
        return Double.POSITIVE_INFINITY;
      }
    }
    return Math.sqrt(off / length);
  }

  private static List<Map.Entry<String, double[]>> outputs(
      Device device, Function<Bench, List<Op>> build) {
    try (device;
        Bench bench = new Bench(device)) {
      List<Map.Entry<String, double[]>> outputs = new ArrayList<>();
      for (Op op : build.apply(bench)) {
        bench.run(op);
        op.declare(
            (buffer, mode) -> {
              if (mode == Accesses.Mode.WRITE) {
                outputs.add(
                    Map.entry(
                        "output " + outputs.size() + " (" + buffer + ") of " + op.name(),
                        bench.read(buffer)));
              }
            });
      }
      return outputs;
    }
  }
}
