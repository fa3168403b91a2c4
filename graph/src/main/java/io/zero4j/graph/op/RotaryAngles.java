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
public record RotaryAngles(Frequencies frequencies, Buffer table) implements KernelOp {
  private static final int THREADS = 128;
  private static final int POSITIONS_PER_TASK = 64;

  @Override
  public void declare(Accesses accesses) {
    accesses.writes(table);
  }

  @Override
  public void run(Workers workers) {
    int width = frequencies.width();
    workers.ranges(
        table.elements() / width,
        POSITIONS_PER_TASK,
        (first, end, scratch) -> {
          float[] row = scratch.floats(0, width);
          for (long position = first; position < end; position++) {
            for (int pair = 0; pair < width / 2; pair++) {
              float angle = frequencies.speeds().get(pair) * (float) position;
              row[pair] = (float) Math.cos(angle) * frequencies.magnitude();
              row[width / 2 + pair] = (float) Math.sin(angle) * frequencies.magnitude();
            }
            table.write(position * width, row, 0, width);
          }
        });
  }

  @Override
  public List<Launch> launches() {
    long angles = table.elements() / 2;
    return List.of(
        Kernel.of(RotaryAngles.class, "rotary_angles.cu", "rotary_angles")
            .with(
                "SPEEDS",
                KernelLaunches.list(
                    frequencies.speeds().stream()
                        .map(speed -> Float.toHexString(speed) + "f")
                        .toList()))
            .launch(
                Math.ceilDiv(angles, THREADS), THREADS, table, angles, frequencies.magnitude()));
  }
}
