package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import io.zero4j.zeroplus.quantize.Dequantize;
import io.zero4j.zeroplus.quantize.ErrorFeedback;
import io.zero4j.zeroplus.quantize.Quantize;
import io.zero4j.zeroplus.quantize.QuantizedOutput;
import io.zero4j.zeroplus.quantize.QuantizedSlices;
import io.zero4j.zeroplus.quantize.Requantize;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** Quantizing is bound by memory, so its yardstick is the bandwidth of a copy. */
@Command(
    name = "quantize",
    description = "The ZeRO++ kernels, beside the device's copy bandwidth.",
    footer = {"  zero4j bench quantize --device cuda"})
final class QuantizeBenchmark extends Benchmark {
  private static final int SLICES = 4;
  private static final int BLOCK_ELEMENTS = 256;

  /** An op, and the bytes that it reads and writes. */
  private record Row(String name, Op op, long bytes) {}

  @Mixin private BenchDevice where = new BenchDevice();

  @Override
  public Integer call() {
    try (Device device = where.open();
        OpBench bench = new OpBench(device)) {
      long elements = bench.isGpu() ? 1L << 28 : 1L << 24;
      Buffer narrow = bench.reserve(DataType.BF16, elements);
      Buffer wide = bench.reserve(DataType.FP32, elements);
      List<Row> rows = rows(bench, narrow, wide);
      bench.commit(0.02f, narrow, wide);
      double[] seconds = bench.seconds(rows.stream().map(Row::op).toList());
      sayFormatted(
          "On %s, %,d values in blocks of %d; bytes read and written:",
          device.description(), elements, BLOCK_ELEMENTS);
      double copy = (double) rows.getFirst().bytes / seconds[0];
      for (int i = 0; i < rows.size(); i++) {
        double rate = (double) rows.get(i).bytes / seconds[i];
        sayFormatted(
            "  %-36s %7.1f GB/s %4.0f%%", rows.get(i).name, 1e-9 * rate, 100 * rate / copy);
      }
    }
    return 0;
  }

  /** The copy first. */
  private static List<Row> rows(OpBench bench, Buffer narrow, Buffer wide) {
    long elements = narrow.elements() / SLICES;
    QuantizedSlices int8 = reserve(bench, 8, SLICES, elements);
    QuantizedSlices int4 = reserve(bench, 4, SLICES, elements);
    QuantizedSlices sums = reserve(bench, 4, SLICES / 2, elements);
    QuantizedSlices errors = reserve(bench, 8, SLICES, elements);
    List<Row> rows = new ArrayList<>();
    rows.add(row("copy", new Copy(narrow, bench.reserve(narrow.type(), narrow.elements()))));
    for (Buffer values : List.of(narrow, wide)) {
      for (QuantizedSlices codes : List.of(int8, int4)) {
        String coded = "int" + codes.quantizer().bits();
        rows.add(row("quantize " + values.type() + " to " + coded, new Quantize(values, codes)));
        rows.add(
            row("dequantize " + coded + " to " + values.type(), new Dequantize(codes, values)));
      }
    }
    rows.add(row("sum two int8 into int4", new Requantize(int8, new QuantizedOutput(sums, null))));
    rows.add(
        row(
            "sum two int4 into fp32",
            new Dequantize(int4, 2, wide.slice(0, wide.elements() / 2), false)));
    Row loco =
        row(
            "quantize bf16 to int4 with feedback",
            new Quantize(
                narrow, 1, new QuantizedOutput(int4, new ErrorFeedback(errors, null, 0.8f))));
    // The errors are read as well as written.
    rows.add(new Row(loco.name, loco.op, loco.bytes + errors.bytes().bytes()));
    return rows;
  }

  private static Row row(String name, Op op) {
    List<Buffer> touched = new ArrayList<>();
    op.declare((buffer, _) -> touched.add(buffer));
    return new Row(name, op, touched.stream().mapToLong(Buffer::bytes).sum());
  }

  private static QuantizedSlices reserve(OpBench bench, int bits, int count, long elements) {
    BlockQuantizer quantizer = new BlockQuantizer(bits, BLOCK_ELEMENTS);
    return new QuantizedSlices(
        quantizer,
        count,
        elements,
        bench.reserve(DataType.UINT8, count * quantizer.bytes(elements)));
  }
}
