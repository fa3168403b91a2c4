package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.fail;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.function.Function;

/**
 * Runs ops on the GPU and as their Java bodies, on the same inputs, and compares all that they
 * write: as a whole by its L2 norm, which finds a small bias, and element by element, which finds a
 * wrong edge or tail.
 */
public final class KernelOracle {
  /** Of millions of rounding errors, the largest is a few times their root mean square. */
  private static final double WORST_OVER_TYPICAL = 4;

  /** What an op left in a buffer. */
  @SuppressWarnings("ArrayRecordComponent")
  record Output(String name, DataType type, double[] values) {}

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
   * @param tolerance the largest distance between two results, relative to the length of Java's; 0
   *     asks for equal values
   */
  public static void check(double tolerance, Function<Bench, Op> build) {
    checkAll(tolerance, bench -> List.of(build.apply(bench)));
  }

  /** The same for ops that run in turn. */
  public static void checkAll(double tolerance, Function<Bench, List<Op>> build) {
    List<Output> expected =
        outputs(new CpuDevice(Runtime.getRuntime().availableProcessors()), build);
    List<Output> actual = outputs(Bench.openGpu(), build);
    assertThat(actual.size()).as("outputs").isPositive().isEqualTo(expected.size());
    for (int i = 0; i < expected.size(); i++) {
      compare(actual.get(i), expected.get(i), tolerance);
    }
  }

  /**
   * An element's error is held against its own size plus the output's typical size, since a sum
   * that cancels keeps the rounding errors of its terms. Infinities and NaNs must be the same.
   */
  static void compare(Output actual, Output expected, double tolerance) {
    DoubleSummaryStatistics squares =
        Arrays.stream(expected.values).filter(Double::isFinite).map(x -> x * x).summaryStatistics();
    double typical = Math.sqrt(squares.getAverage());
    double off = 0;
    for (int i = 0; i < expected.values.length; i++) {
      double wanted = expected.values[i];
      double got = actual.values[i];
      if (Double.compare(got, wanted) != 0) {
        double allowed = allowedError(expected.type, wanted, typical, tolerance);
        if (!Double.isFinite(got - wanted) || Math.abs(got - wanted) > allowed) {
          fail(
              "element %d of %s is %s, not %s within %.3g", i, expected.name, got, wanted, allowed);
        }
        off += (got - wanted) * (got - wanted);
      }
    }
    assertThat(Math.sqrt(off / (squares.getSum() + Double.MIN_NORMAL)))
        .as("the relative L2 distance of " + expected.name)
        .isLessThanOrEqualTo(tolerance);
  }

  /** However tight the tolerance, the last rounding may fall the other way. */
  private static double allowedError(
      DataType type, double value, double typical, double tolerance) {
    double summing = WORST_OVER_TYPICAL * tolerance * (Math.abs(value) + typical);
    return switch (type) {
      case FP64 -> summing + Math.ulp(value);
      case FP32 -> summing + Math.ulp((float) value);
      case BF16 -> summing + Math.ulp((float) value) * 0x1p16;
      case FP16 -> summing + Math.max(Math.ulp((float) value) * 0x1p13, 0x1p-24);
      default -> 0;
    };
  }

  private static List<Output> outputs(Device device, Function<Bench, List<Op>> build) {
    try (device;
        Bench bench = new Bench(device)) {
      List<Output> outputs = new ArrayList<>();
      for (Op op : build.apply(bench)) {
        bench.run(op);
        op.declare(
            (buffer, mode) -> {
              if (mode == Accesses.Mode.WRITE) {
                String name = "output " + outputs.size() + " (" + buffer + ") of " + op.name();
                outputs.add(new Output(name, buffer.type(), bench.read(buffer)));
              }
            });
      }
      return outputs;
    }
  }
}
