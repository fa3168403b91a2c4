package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;

/** Rounds fp32 weights to the nearest {@link Nf4} codes. */
record Nf4Encode(Buffer weights, Buffer codes) implements KernelOp {
  private static final int THREADS = 256;
  private static final float[] MIDPOINTS = new float[Nf4.LEVELS.size()];

  static {
    for (int code = 1; code < MIDPOINTS.length; code++) {
      MIDPOINTS[code] = (Nf4.LEVELS.get(code - 1) + Nf4.LEVELS.get(code)) / 2;
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(weights).writes(codes);
  }

  @Override
  public void run(Workers workers) {
    MemorySegment bytes = codes.segment();
    workers.tiles(
        weights.elements(),
        (first, count, scratch) -> {
          float[] values = scratch.floats(0, Workers.TILE);
          weights.read(first, values, 0, count);
          Arrays.fill(values, count, Workers.TILE, 0);
          for (int at = 0; at < count; at += Nf4.BLOCK) {
            encode(values, at, bytes, (first + at) / Nf4.BLOCK * Nf4.BLOCK_BYTES);
          }
        });
  }

  private static void encode(float[] values, int at, MemorySegment into, long to) {
    float largest = 0;
    for (int i = at; i < at + Nf4.BLOCK; i++) {
      largest = Math.max(largest, Math.abs(values[i]));
    }
    float inverse = largest == 0 ? 0 : 1 / largest;
    for (int i = 0; i < Nf4.BLOCK; i += 2) {
      int pair = codeOf(values[at + i] * inverse) | codeOf(values[at + i + 1] * inverse) << 4;
      into.set(ValueLayout.JAVA_BYTE, to + i / 2, (byte) pair);
    }
    into.set(ValueLayout.JAVA_FLOAT_UNALIGNED, to + Nf4.BLOCK / 2, largest);
  }

  private static int codeOf(float value) {
    int code = 0;
    for (int step = MIDPOINTS.length / 2; step > 0; step /= 2) {
      code += value > MIDPOINTS[code + step] ? step : 0;
    }
    return code;
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Nf4.kernel("nf4_encode", weights.type(), 1)
            .launch(
                Math.ceilDiv(weights.elements(), 8 * THREADS),
                THREADS,
                weights,
                codes,
                weights.elements()));
  }
}
