package io.zero4j.zeroplus.quantize;

import static io.zero4j.zeroplus.quantize.QuantizeTest.room;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The kernels give the very bits that the Java bodies give. */
@Tag("gpu")
class KernelsTest {
  private record Case(DataType type, int bits, int block, int elements, boolean feedback) {}

  private static final List<Case> CASES =
      List.of(
          new Case(DataType.BF16, 4, 256, 9024, false),
          new Case(DataType.BF16, 8, 256, 4099, true),
          new Case(DataType.FP16, 4, 16, 1000, true),
          new Case(DataType.FP32, 8, 1024, 5128, false),
          new Case(DataType.FP32, 4, 512, 1, true),
          new Case(DataType.FP16, 8, 64, 777, false));

  @Test
  void aWholeReductionGivesTheSameBits() {
    KernelOracle.checkAll(
        0, bench -> CASES.stream().flatMap(each -> reduction(bench, each).stream()).toList());
  }

  /** Six slices in two hops, three times over, so that errors are made, scaled and dropped. */
  private static List<Op> reduction(Bench bench, Case each) {
    Buffer values = awkward(bench, each.type, 6 * each.elements);
    Buffer state = bench.zeros(DataType.FP64, CarryError.LENGTH);
    QuantizedOutput first = sendBuffer(bench, each, each.bits, 6, null);
    QuantizedOutput second = sendBuffer(bench, each, 4, 2, state);
    Buffer whole = bench.zeros(each.type, 6L * each.elements);
    Buffer shard = bench.random(DataType.FP32, each.elements, 2);
    List<Op> ops = new ArrayList<>();
    for (int step = 1; step <= 4; step++) {
      ops.add(new Quantize(values, 3, first));
      ops.add(new Dequantize(first.messages(), whole));
      ops.add(new Requantize(first.messages(), second));
      ops.add(new Dequantize(second.messages(), 2, shard, step % 2 == 1));
      ops.add(
          new CarryError(
              bench.floats(DataType.FP32, step == 3 ? 0 : 1),
              bench.floats(DataType.FP32, step),
              9,
              state));
    }
    return ops;
  }

  private static QuantizedOutput sendBuffer(
      Bench bench, Case each, int bits, int slices, @Nullable Buffer carry) {
    QuantizedSlices errors = room(bench, new BlockQuantizer(8, each.block), slices, each.elements);
    return new QuantizedOutput(
        room(bench, new BlockQuantizer(bits, each.block), slices, each.elements),
        each.feedback ? new ErrorFeedback(errors, carry, 0.8f) : null);
  }

  private static Buffer awkward(Bench bench, DataType type, int elements) {
    SplittableRandom random = new SplittableRandom(elements);
    float[] values = new float[elements];
    for (int i = 0; i < elements; i++) {
      values[i] = i / 1024 == 2 ? 0 : i / 1024 == 3 ? 1e-38f : (float) random.nextGaussian();
    }
    values[elements / 3] = 900;
    if (elements > 6) {
      values[5] = Float.POSITIVE_INFINITY;
      values[elements - 1] = Float.NaN;
    }
    return bench.floats(type, values);
  }
}
