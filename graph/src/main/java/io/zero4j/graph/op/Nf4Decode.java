package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.stream.IntStream;

/** Writes the weights that {@link Nf4} codes stand for. */
public record Nf4Decode(Buffer codes, Buffer weights) implements KernelOp {
  private static final int THREADS = 256;
  private static final int WEIGHTS_PER_THREAD = 8;
  private static final float[] LEVELS = new float[Nf4.LEVELS.size()];

  static {
    IntStream.range(0, LEVELS.length).forEach(code -> LEVELS[code] = Nf4.LEVELS.get(code));
  }

  public Nf4Decode {
    if (codes.bytes() < Math.ceilDiv(weights.elements(), Nf4.BLOCK) * Nf4.BLOCK_BYTES) {
      throw new IllegalArgumentException(codes + " is too short for " + weights);
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(codes).writes(weights);
  }

  @Override
  public void run(Workers workers) {
    MemorySegment bytes = codes.segment();
    workers.tiles(
        weights.elements(),
        (first, count, scratch) -> {
          float[] values = scratch.floats(0, Workers.TILE);
          for (int at = 0; at < count; at += Nf4.BLOCK) {
            long block = (first + at) / Nf4.BLOCK * Nf4.BLOCK_BYTES;
            float largest = bytes.get(ValueLayout.JAVA_FLOAT_UNALIGNED, block + Nf4.BLOCK / 2);
            for (int pair = 0; pair < Nf4.BLOCK / 2; pair++) {
              int two = bytes.get(ValueLayout.JAVA_BYTE, block + pair);
              values[at + 2 * pair] = LEVELS[two & 15] * largest;
              values[at + 2 * pair + 1] = LEVELS[(two >> 4) & 15] * largest;
            }
          }
          weights.write(first, values, 0, count);
        });
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Nf4.kernel("nf4_decode", weights.type(), KernelLaunches.pack(weights.elements(), weights))
            .launch(
                Math.ceilDiv(weights.elements(), 4 * WEIGHTS_PER_THREAD * THREADS),
                THREADS,
                codes,
                weights,
                weights.elements()));
  }
}
