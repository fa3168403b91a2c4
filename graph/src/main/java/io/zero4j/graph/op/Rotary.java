package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Rotary position embedding (RoPE), in place, of the first heads in each token's row. Of the first
 * {@code rotated} elements of a head, element i pairs with the one half as many further on.
 *
 * @param heads how many are rotated
 * @param rowWidth the elements of a token
 * @param angles from {@link RotaryAngles}: a row for each position of a sequence
 * @param positions INT32, one for each token; null where rows are whole sequences
 * @param backward whether to rotate the other way, as a gradient needs
 */
public record Rotary(
    int heads,
    int headSize,
    int rotated,
    int rowWidth,
    Buffer angles,
    @Nullable Buffer positions,
    Buffer packed,
    boolean backward)
    implements KernelOp {
  private static final int THREADS = 256;
  private static final int HEADS_PER_THREAD = 4;
  private static final int TOKENS_PER_TASK = 32;

  public Rotary {
    if (heads * headSize > rowWidth
        || packed.elements()
                % ((positions == null ? angles.elements() / rotated : positions.elements())
                    * rowWidth)
            != 0) {
      throw new IllegalArgumentException(packed + " is not whole sequences of rows of " + rowWidth);
    }
  }

  private int length() {
    return Math.toIntExact(angles.elements() / rotated);
  }

  private long tokens() {
    return packed.elements() / rowWidth;
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(angles, positions).writes(packed);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(tokens(), TOKENS_PER_TASK, this::runTokens);
  }

  private void runTokens(long first, long end, Scratch scratch) {
    int size = headSize;
    int pairs = rotated / 2;
    int width = heads * size;
    float[] row = scratch.floats(0, width);
    float[] turn = scratch.floats(1, rotated);
    for (long token = first; token < end; token++) {
      long position =
          positions == null
              ? token % length()
              : positions.segment().getAtIndex(ValueLayout.JAVA_INT, token);
      angles.read(position * rotated, turn, 0, rotated);
      Simd.scale(turn, pairs, pairs, backward ? -1 : 1);
      packed.read(token * rowWidth, row, 0, width);
      for (int at = 0; at < width; at += size) {
        for (int i = 0; i < pairs; i++) {
          float x = row[at + i];
          float y = row[at + pairs + i];
          row[at + i] = x * turn[i] - y * turn[pairs + i];
          row[at + pairs + i] = y * turn[i] + x * turn[pairs + i];
        }
      }
      packed.write(token * rowWidth, row, 0, width);
    }
  }

  @Override
  public List<Launch> launches() {
    int pairs = rotated / 2;
    int pack = KernelLaunches.pack(pairs | headSize | rowWidth, packed, angles);
    long threads = tokens() * Math.ceilDiv(heads, HEADS_PER_THREAD) * (pairs / pack);
    return List.of(
        KernelLaunches.of("rotary.cu", "rotary", packed.type(), pack)
            .with("PAIRS", pairs)
            .with("HEAD_SIZE", headSize)
            .with("HEADS", heads)
            .launch(
                Math.ceilDiv(threads, THREADS),
                THREADS,
                angles,
                positions,
                packed,
                tokens(),
                length(),
                rowWidth,
                backward ? -1f : 1f));
  }
}
