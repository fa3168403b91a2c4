package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Writes the table that {@link Rotary} reads. Angles are rounded to fp32, as in Transformers.
 *
 * @param table fp32: for each position the cosines of a head's pairs, then their sines
 */
public record RotaryAngles(Frequencies frequencies, int headSize, Buffer table)
    implements KernelOp {
  private static final int THREADS = 128;
  private static final int POSITIONS_PER_TASK = 64;

  @Override
  public void declare(Accesses accesses) {
    accesses.writes(table);
  }

  @Override
  public void run(Workers workers) {
    int pairs = headSize / 2;
    workers.ranges(
        table.elements() / headSize,
        POSITIONS_PER_TASK,
        (first, end, scratch) -> {
          float[] speeds = scratch.floats(0, pairs);
          float[] row = scratch.floats(1, headSize);
          for (int pair = 0; pair < pairs; pair++) {
            speeds[pair] = (float) frequencies.of(pair, pairs);
          }
          for (long position = first; position < end; position++) {
            for (int pair = 0; pair < pairs; pair++) {
              float angle = speeds[pair] * (float) position;
              row[pair] = (float) Math.cos(angle);
              row[pairs + pair] = (float) Math.sin(angle);
            }
            table.write(position * headSize, row, 0, headSize);
          }
        });
  }

  @Override
  public List<Launch> launches() {
    long angles = table.elements() / 2;
    return List.of(
        Kernel.of(RotaryAngles.class, "rotary.cu", "rotary_angles")
            .launch(
                Math.ceilDiv(angles, THREADS),
                THREADS,
                table,
                angles,
                headSize / 2,
                frequencies.base(),
                frequencies.factor(),
                frequencies.slow(),
                frequencies.fast()));
  }
}
