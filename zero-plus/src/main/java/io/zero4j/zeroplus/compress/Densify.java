package io.zero4j.zeroplus.compress;

import static io.zero4j.zeroplus.compress.SparseLayout.BAND;
import static io.zero4j.zeroplus.compress.SparseLayout.STRIP;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;

/**
 * Writes the sum of Top-K's messages over each matrix of the gradients. They are added in fp32 and
 * in their order, so that every replica gets the same bits.
 *
 * @param messages {@code senders} of equal size
 */
record Densify(SparseLayout layout, Buffer table, Buffer messages, int senders, Buffer gradients)
    implements KernelOp {
  private static final int GRAIN_TILES = 8;

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(table, messages).writes(gradients);
  }

  @Override
  public void run(Workers workers) {
    for (SparseLayout.Tiled tiled : layout.matrices()) {
      workers.ranges(
          (long) tiled.bands() * tiled.strips(),
          GRAIN_TILES,
          (first, end, scratch) -> {
            for (int tile = (int) first; tile < end; tile++) {
              sum(tiled, tile, scratch);
            }
          });
    }
  }

  private void sum(SparseLayout.Tiled tiled, int tile, Scratch scratch) {
    float[] sums = scratch.floats(0, BAND * STRIP);
    float[] values = scratch.floats(1, BAND * STRIP);
    Arrays.fill(sums, 0, BAND * STRIP, 0);
    for (int sender = 0; sender < senders; sender++) {
      Buffer message = messages.slice(sender * messageBytes(), messageBytes());
      MemorySegment ends = layout.ends(message).segment();
      MemorySegment indices = layout.indices(message).segment();
      long number = tiled.at().tiles() + tile;
      int start = tile == 0 ? 0 : ends.getAtIndex(ValueLayout.JAVA_INT, number - 1);
      int count = ends.getAtIndex(ValueLayout.JAVA_INT, number) - start;
      long at = tiled.at().kept() + start;
      layout.values(message).read(at, values, 0, count);
      for (int n = 0; n < count; n++) {
        sums[indices.getAtIndex(ValueLayout.JAVA_SHORT, at + n)] += values[n];
      }
    }
    MatrixRows matrix = tiled.matrix();
    int top = tile / tiled.strips() * BAND;
    int left = tile % tiled.strips() * STRIP;
    for (int i = top; i < Math.min(top + BAND, matrix.height()); i++) {
      gradients.write(
          matrix.rowAt(i) + left, sums, (i - top) * STRIP, Math.min(STRIP, matrix.width() - left));
    }
  }

  private long messageBytes() {
    return messages.bytes() / senders;
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        layout
            .kernel("densify", gradients.type())
            .launch(
                layout.end().tiles(),
                SparseLayout.THREADS,
                table,
                layout.count(),
                messages,
                senders,
                messageBytes(),
                layout.valuesAt(),
                layout.indicesAt(),
                gradients));
  }
}
