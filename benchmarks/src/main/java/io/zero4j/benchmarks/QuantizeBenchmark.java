package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.store.Gaussian;
import io.zero4j.zeroplus.quantize.Codec;
import io.zero4j.zeroplus.quantize.Dequantize;
import io.zero4j.zeroplus.quantize.Feedback;
import io.zero4j.zeroplus.quantize.Messages;
import io.zero4j.zeroplus.quantize.Outbox;
import io.zero4j.zeroplus.quantize.Quantize;
import io.zero4j.zeroplus.quantize.Requantize;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** Quantizing is bound by memory, so its yardstick is the bandwidth of a copy. */
@Command(name = "quantize", description = "The ZeRO++ kernels, beside the device's copy bandwidth.")
final class QuantizeBenchmark implements Callable<Integer> {
  private static final int ROUNDS = 9;
  private static final int SLICES = 4;
  private static final int BLOCK_ELEMENTS = 256;

  /** An op, and the bytes that it reads and writes. */
  private record Row(String name, Op op, long bytes) {}

  @Mixin private DeviceOption where = new DeviceOption();

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    try (Device device = where.open();
        MemoryArena arena = new MemoryArena();
        Stream stream = device.newStream("bench", false)) {
      boolean gpu = device.kind() == Device.Kind.CUDA;
      long elements = gpu ? 1L << 28 : 1L << 24;
      int times = gpu ? 10 : 1;
      Buffer narrow = arena.reserve(Category.BUFFERS, DataType.BF16, elements);
      Buffer wide = arena.reserve(Category.BUFFERS, DataType.FP32, elements);
      List<Row> rows = rows(arena, narrow, wide);
      arena.commit(device);
      for (Buffer values : List.of(narrow, wide)) {
        stream.launch(new Gaussian.Fill(new Gaussian(0, 0.02f, 1), 0, values));
      }
      double[] seconds =
          Stopwatch.alternate(
              ROUNDS,
              rows.stream()
                  .map(row -> Stopwatch.repeating(stream, row.op, times))
                  .toArray(Runnable[]::new));
      PrintWriter out = spec.commandLine().getOut();
      out.printf(
          Locale.ROOT,
          "On %s, %,d values in blocks of %d; bytes read and written:%n",
          device.description(),
          elements,
          BLOCK_ELEMENTS);
      double copy = rows.getFirst().bytes / seconds[0];
      for (int i = 0; i < rows.size(); i++) {
        double rate = rows.get(i).bytes / seconds[i];
        out.printf(
            Locale.ROOT,
            "  %-36s %7.1f GB/s %4.0f%%%n",
            rows.get(i).name,
            1e-9 * times * rate,
            100 * rate / copy);
      }
      out.flush();
    }
    return 0;
  }

  /** The copy first. */
  private static List<Row> rows(MemoryArena arena, Buffer narrow, Buffer wide) {
    long elements = narrow.elements() / SLICES;
    Messages int8 = reserve(arena, 8, SLICES, elements);
    Messages int4 = reserve(arena, 4, SLICES, elements);
    Messages sums = reserve(arena, 4, SLICES / 2, elements);
    Messages errors = reserve(arena, 8, SLICES, elements);
    List<Row> rows = new ArrayList<>();
    rows.add(
        row(
            "copy",
            new Copy(narrow, arena.reserve(Category.BUFFERS, narrow.type(), narrow.elements()))));
    for (Buffer values : List.of(narrow, wide)) {
      for (Messages codes : List.of(int8, int4)) {
        String coded = "int" + codes.codec().bits();
        rows.add(row("quantize " + values.type() + " to " + coded, new Quantize(values, codes)));
        rows.add(
            row("dequantize " + coded + " to " + values.type(), new Dequantize(codes, values)));
      }
    }
    rows.add(row("sum two int8 into int4", new Requantize(int8, new Outbox(sums, null))));
    rows.add(
        row(
            "sum two int4 into fp32",
            new Dequantize(int4, 2, wide.slice(0, wide.elements() / 2), false)));
    Row loco =
        row(
            "quantize bf16 to int4 with feedback",
            new Quantize(narrow, 1, new Outbox(int4, new Feedback(errors, null, 0.8f))));
    // The errors are read as well as written.
    rows.add(new Row(loco.name, loco.op, loco.bytes + errors.bytes().bytes()));
    return rows;
  }

  private static Row row(String name, Op op) {
    List<Buffer> touched = new ArrayList<>();
    op.declare((buffer, _) -> touched.add(buffer));
    return new Row(name, op, touched.stream().mapToLong(Buffer::bytes).sum());
  }

  private static Messages reserve(MemoryArena arena, int bits, int count, long elements) {
    Codec codec = new Codec(bits, BLOCK_ELEMENTS);
    return new Messages(
        codec,
        count,
        elements,
        arena.reserve(Category.BUFFERS, DataType.UINT8, count * codec.bytes(elements)));
  }
}
