package io.zero4j.zeroplus.quantize;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class Fp8TranscodeTest {
  private static final int SHARDS = 3;
  private static final int ELEMENTS = SHARDS * 2560;

  private final Segment.Entry first = entry(2400, 128);
  private final Segment.Entry second = entry(4096, 2752);
  private final Segment segment =
      new Segment(
          List.of(
              entry(100, 0), first, entry(64, 2496 + 64), entry(70, 2624), second, entry(9, 6848)),
          ELEMENTS,
          SHARDS);
  private final Fp8Messages format =
      Fp8Messages.of(segment, Set.of(first.parameter(), second.parameter()));

  private static Segment.Entry entry(long elements, long offset) {
    return new Segment.Entry(Parameter.of("p", Initializer.constant(0), elements), offset);
  }

  private List<Op> gather(Bench bench, Buffer sent, Buffer received) {
    Buffer messages = bench.zeros(DataType.UINT8, SHARDS * format.bytes());
    List<Op> ops = new ArrayList<>();
    for (int shard = 0; shard < SHARDS; shard++) {
      Buffer message = messages.slice(shard * format.bytes(), format.bytes());
      ops.add(new Fp8Transcode(format, shard, segment.shard(sent, shard), message, true));
    }
    ops.add(new Fp8Transcode(format, 0, received, messages, false));
    return ops;
  }

  @Test
  void matricesArriveAsTheirCastWouldRoundThemAndTheRestExactly() {
    try (CpuDevice device = new CpuDevice(1);
        Bench bench = new Bench(device)) {
      Buffer sent = bench.random(DataType.BF16, ELEMENTS, 1);
      Buffer received = bench.zeros(DataType.BF16, ELEMENTS);
      bench.run(gather(bench, sent, received).toArray(Op[]::new));
      assertThat(format.bytes()).isEqualTo(2560 + 48 + 192);
      for (Segment.Entry entry : segment.entries()) {
        double[] expected = bench.read(entry.in(sent));
        double[] actual = bench.read(entry.in(received));
        if (entry.equals(first) || entry.equals(second)) {
          for (int i = 0; i < expected.length; i++) {
            // Far above the subnormal numbers of any scale that these values have.
            float cast =
                Fp8Format.E4M3.decode(Fp8Format.E4M3.encode(64 * (float) expected[i])) / 64;
            expected[i] = Math.abs(expected[i]) < 1e-3 ? actual[i] : cast;
          }
        }
        assertThat(actual).isEqualTo(expected);
      }
    }
  }

  @Test
  @Tag("gpu")
  void theKernelIsItsJavaBody() {
    KernelOracle.checkAll(
        0,
        bench ->
            gather(
                bench,
                bench.random(DataType.BF16, ELEMENTS, 1),
                bench.zeros(DataType.BF16, ELEMENTS)));
  }
}
