package io.zero4j.models.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Turns the query and key heads of an attention's packed input by their position, in place. Element
 * i of a head pairs with the one half a head further on.
 *
 * @param angles from {@link RotaryAngles}
 * @param backward whether to turn the other way, as a gradient needs
 */
public record Rotary(AttentionShape shape, Buffer angles, Buffer packed, boolean backward)
    implements KernelOp {
  private static final int THREADS = 256;
  private static final int HEADS_PER_THREAD = 4;
  private static final int TOKENS_PER_TASK = 32;

  public Rotary {
    Kernels.checkSize((long) shape.length() * shape.headSize(), angles);
    Kernels.checkSize((long) shape.batch() * shape.length() * shape.packedWidth(), packed);
  }

  private int turnedHeads() {
    return shape.heads() + shape.keyHeads();
  }

  private long tokens() {
    return (long) shape.batch() * shape.length();
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(angles).writes(packed);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(tokens(), TOKENS_PER_TASK, this::runTokens);
  }

  private void runTokens(long first, long end, Scratch scratch) {
    int size = shape.headSize();
    int pairs = size / 2;
    int width = turnedHeads() * size;
    float[] row = scratch.floats(0, width);
    float[] turn = scratch.floats(1, size);
    for (long token = first; token < end; token++) {
      angles.read(token % shape.length() * size, turn, 0, size);
      Simd.scale(turn, pairs, pairs, backward ? -1 : 1);
      packed.read(token * shape.packedWidth(), row, 0, width);
      for (int at = 0; at < width; at += size) {
        for (int i = 0; i < pairs; i++) {
          float x = row[at + i];
          float y = row[at + pairs + i];
          row[at + i] = x * turn[i] - y * turn[pairs + i];
          row[at + pairs + i] = y * turn[i] + x * turn[pairs + i];
        }
      }
      packed.write(token * shape.packedWidth(), row, 0, width);
    }
  }

  @Override
  public List<Launch> launches() {
    int pairs = shape.headSize() / 2;
    int pack = Kernels.pack(pairs, packed, angles);
    long threads = tokens() * Math.ceilDiv(turnedHeads(), HEADS_PER_THREAD) * (pairs / pack);
    return List.of(
        Kernels.of("rotary.cu", "rotary", packed.type(), pack)
            .with("PAIRS", pairs)
            .with("HEADS", turnedHeads())
            .launch(
                Math.ceilDiv(threads, THREADS),
                THREADS,
                angles,
                packed,
                tokens(),
                shape.length(),
                shape.packedWidth(),
                backward ? -1f : 1f));
  }
}
