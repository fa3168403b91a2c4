package io.zero4j.zeroplus.quantize;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.testing.Bench;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;

/** The Java bodies, against the definition. */
class QuantizeTest {
  private static final List<DataType> TYPES = List.of(DataType.FP32, DataType.BF16, DataType.FP16);
  private static final BlockQuantizer INT4 = new BlockQuantizer(4, 16);
  private static final BlockQuantizer INT8 = new BlockQuantizer(8, 16);

  private static void onCpu(Consumer<Bench> body) {
    try (Device device = new CpuDevice(2);
        Bench bench = new Bench(device)) {
      body.accept(bench);
    }
  }

  static QuantizedSlices room(Bench bench, BlockQuantizer quantizer, int count, long elements) {
    return new QuantizedSlices(
        quantizer, count, elements, bench.zeros(DataType.UINT8, count * quantizer.bytes(elements)));
  }

  private static double[] decoded(Bench bench, QuantizedSlices messages) {
    Buffer values = bench.zeros(DataType.FP32, messages.count() * messages.elements());
    bench.run(new Dequantize(messages, values));
    return bench.read(values);
  }

  private static double[] roundTrip(Bench bench, BlockQuantizer quantizer, Buffer values) {
    QuantizedSlices message = room(bench, quantizer, 1, values.elements());
    bench.run(new Quantize(values, message));
    return decoded(bench, message);
  }

  @Test
  void aSteadyScaleComesBackFromItsValuesAndMostScalesAreSteady() {
    int moved = 0;
    for (int bits = Float.floatToIntBits(1); bits < Float.floatToIntBits(2); bits += 1001) {
      float scale = Float.intBitsToFloat(bits);
      float steady = INT8.steady(scale);
      float[] tile = new float[BlockQuantizer.TILE];
      tile[0] = 127 * steady;
      MemorySegment message = MemorySegment.ofArray(new long[4]);
      INT8.encode(tile, message, 16, 0);
      assertThat(message.get(ValueLayout.JAVA_FLOAT, INT8.codeBytes(16))).isEqualTo(steady);
      assertThat(steady).isCloseTo(scale, within(scale * 1e-6f));
      moved += steady == scale ? 0 : 1;
    }
    assertThat(moved).as("of 8,381").isLessThan(500);
    assertThat(INT8.steady(Float.NaN)).isNaN();
  }

  @Property(tries = 150, seed = "6")
  void theErrorIsAtMostHalfAStepOfItsOwnBlock(
      @ForAll @IntRange(max = 5000) int length,
      @ForAll @IntRange(max = 6) int size,
      @ForAll @IntRange(max = 2) int type,
      @ForAll boolean narrow) {
    BlockQuantizer quantizer =
        new BlockQuantizer(narrow ? 4 : 8, BlockQuantizer.BLOCK_SIZES.get(size));
    onCpu(
        bench -> {
          Buffer values = bench.random(TYPES.get(type), length, length);
          if (length > 0) {
            values.write(length / 2, new float[] {3e4f}, 0, 1);
          }
          double[] exact = bench.read(values);
          double[] back = roundTrip(bench, quantizer, values);
          for (int first = 0; first < length; first += quantizer.blockElements()) {
            int end = Math.min(length, first + quantizer.blockElements());
            double peak = Arrays.stream(exact, first, end).map(Math::abs).max().orElseThrow();
            double error =
                IntStream.range(first, end)
                    .mapToDouble(i -> Math.abs(back[i] - exact[i]))
                    .max()
                    .orElseThrow();
            assertThat(error).isLessThanOrEqualTo(0.5001 * peak / (narrow ? 7 : 127));
          }
        });
  }

  @Test
  void bothEndsComeBack() {
    onCpu(
        bench -> {
          for (BlockQuantizer quantizer : List.of(INT4, INT8)) {
            assertThat(roundTrip(bench, quantizer, bench.floats(DataType.BF16, 3, -3, 0)))
                .containsExactly(new double[] {3, -3, 0}, within(1e-6));
          }
        });
  }

  @Test
  void aMessageIsCodesAndThenScales() {
    onCpu(
        bench -> {
          QuantizedSlices message = room(bench, INT4, 1, 5);
          bench.run(new Quantize(bench.floats(DataType.FP32, 7, -7, 0.5f, 1.5f, -2.5f), message));
          MemorySegment bytes = message.bytes().segment();
          assertThat(bytes.byteSize()).isEqualTo(32);
          assertThat(bytes.get(ValueLayout.JAVA_INT, 0)).as("ties go to even").isEqualTo(0xe2097);
          assertThat(bytes.get(ValueLayout.JAVA_FLOAT, 16)).isEqualTo(1);
        });
    assertThat(new BlockQuantizer(4, 256).bytes(1L << 33)).isEqualTo((1L << 32) + (1L << 27));
  }

  @Test
  void aBlockThatIsNotFiniteStaysSoAndSparesItsNeighbours() {
    onCpu(
        bench -> {
          float[] values = new float[80];
          values[1] = Float.NEGATIVE_INFINITY;
          values[31] = Float.NaN;
          values[50] = Float.MIN_VALUE;
          values[79] = 7;
          double[] back = roundTrip(bench, INT4, bench.floats(DataType.FP32, values));
          assertThat(Arrays.stream(back, 0, 32)).allMatch(value -> value.isNaN());
          assertThat(Arrays.copyOfRange(back, 32, 79)).containsOnly(0);
          assertThat(back[79]).isEqualTo(7);
        });
  }

  @Test
  void slicesGoOutColumnByColumn() {
    onCpu(
        bench -> {
          QuantizedSlices sent = room(bench, INT8, 8, 1);
          bench.run(
              new Quantize(
                  bench.floats(DataType.FP32, 0, 1, 2, 3, 4, 5, 6, 7),
                  4,
                  new QuantizedOutput(sent, null)));
          assertThat(decoded(bench, sent))
              .containsExactly(new double[] {0, 4, 1, 5, 2, 6, 3, 7}, within(1e-6));
        });
  }

  @Test
  void theFusedPassEqualsItsParts() {
    onCpu(
        bench -> {
          int elements = 1501;
          QuantizedSlices terms = room(bench, INT8, 6, elements);
          Buffer sums = bench.zeros(DataType.FP32, 2 * elements);
          QuantizedSlices apart = room(bench, INT4, 2, elements);
          QuantizedSlices fused = room(bench, INT4, 2, elements);
          bench.run(
              new Quantize(bench.random(DataType.FP16, 6 * elements, 1), terms),
              new Dequantize(terms, 3, sums, false),
              new Quantize(sums, apart),
              new Requantize(terms, new QuantizedOutput(fused, null)));
          double[] each = decoded(bench, terms);
          assertThat(bench.read(sums))
              .containsExactly(
                  IntStream.range(0, 2 * elements)
                      .mapToDouble(i -> each[i] + each[i + 2 * elements] + each[i + 4 * elements])
                      .toArray(),
                  within(1e-5));
          assertThat(bench.read(fused.bytes())).isEqualTo(bench.read(apart.bytes()));
        });
  }

  @Test
  void feedbackSendsInTimeWhatRoundingAlwaysDrops() {
    onCpu(
        bench -> {
          Buffer values = bench.floats(DataType.FP32, 7, 0.3f);
          QuantizedSlices sent = room(bench, INT4, 1, 2);
          Buffer total = bench.zeros(DataType.FP32, 2);
          QuantizedOutput sendBuffer =
              new QuantizedOutput(sent, new ErrorFeedback(room(bench, INT8, 1, 2), null, 0));
          for (int use = 0; use < 100; use++) {
            bench.run(new Quantize(values, 1, sendBuffer), new Dequantize(sent, 1, total, true));
          }
          assertThat(roundTrip(bench, INT4, values)[1]).isZero();
          assertThat(bench.read(total)[1]).isCloseTo(30, within(1.0));
        });
  }

  @Test
  void errorsFollowTheLossScaleAndAreDroppedAfterASkipOrInTime() {
    onCpu(
        bench -> {
          Buffer state = bench.zeros(DataType.FP64, CarryError.LENGTH);
          List<Double> factors = new ArrayList<>();
          float[][] steps = {{1, 8}, {1, 16}, {0, 8}, {1, 8}, {1, 8}, {1, 8}, {1, 8}};
          for (float[] step : steps) {
            bench.run(
                new CarryError(
                    bench.floats(DataType.FP32, step[0]),
                    bench.floats(DataType.FP32, step[1]),
                    3,
                    state));
            factors.add(bench.read(state)[0]);
          }
          assertThat(factors).containsExactly(1.0, 2.0, 0.0, 1.0, 1.0, 0.0, 1.0);
        });
  }

  @Test
  void theCarriedErrorIsScaledAndThenAveraged() {
    onCpu(
        bench -> {
          QuantizedSlices errors = room(bench, INT8, 1, 2);
          QuantizedOutput sendBuffer =
              new QuantizedOutput(
                  room(bench, INT4, 1, 2),
                  new ErrorFeedback(errors, bench.doubles(2, 0, 0), 0.75f));
          bench.run(
              new Quantize(bench.floats(DataType.FP32, 0, 0.1f), errors),
              new Quantize(bench.floats(DataType.FP32, 7, 1.2f), 1, sendBuffer));
          assertThat(decoded(bench, errors)[1]).isCloseTo(0.75 * 0.2 + 0.25 * 0.4, within(1e-6));
        });
  }
}
