package io.zero4j.graph.op;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.graph.testing.HostBatch;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Workers;
import io.zero4j.sharding.Initializer;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.Comparator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class Nf4Test {
  private static final int ELEMENTS = 40_001;
  private static final Initializer WEIGHTS = Initializer.normal(0.02f, 1, "weights");

  private final Nf4 codes = new Nf4(WEIGHTS, ELEMENTS);
  private final MemorySegment whole =
      Arena.ofAuto().allocate(Math.ceilDiv(ELEMENTS, 64) * 36 + 100, 16);

  @Test
  void eachWeightBecomesTheNearestLevelOfItsBlock() {
    HostBatch.encode(codes, Buffer.wrap(whole, DataType.UINT8));
    Buffer decoded = Buffer.wrap(Arena.ofAuto().allocate(4L * ELEMENTS, 16), DataType.FP32);
    try (Workers workers = new Workers(1)) {
      new Nf4Decode(Buffer.wrap(whole, DataType.UINT8), decoded).run(workers);
    }
    float[] exact = new float[ELEMENTS];
    WEIGHTS.fill(0, exact);
    float[] nearest = new float[ELEMENTS];
    for (int start = 0; start < ELEMENTS; start += 64) {
      int end = Math.min(ELEMENTS, start + 64);
      float largest =
          (float)
              IntStream.range(start, end).mapToDouble(i -> Math.abs(exact[i])).max().orElseThrow();
      IntStream.range(start, end)
          .forEach(
              i ->
                  nearest[i] =
                      largest
                          * Collections.min(
                              Nf4.LEVELS,
                              Comparator.comparingDouble(
                                  level -> Math.abs(level * largest - exact[i]))));
    }
    assertThat(HostBatch.valuesOf(decoded)).isEqualTo(nearest);
  }
}
