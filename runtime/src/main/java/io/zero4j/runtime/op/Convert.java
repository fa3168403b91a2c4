package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import java.util.List;

/**
 * Writes or adds floating-point values into a buffer of any floating-point type, summing in fp32.
 */
public record Convert(Buffer from, Buffer to, boolean add) implements KernelOp {
  private static final int THREADS = 256;

  public Convert {
    if (from.elements() != to.elements()) {
      throw new IllegalArgumentException("cannot convert " + from + " to " + to);
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(from).writes(to);
  }

  @Override
  public long rereadBytes() {
    return add ? to.bytes() : 0;
  }

  @Override
  public void run(Workers workers) {
    workers.tiles(
        to.elements(),
        (first, count, scratch) -> {
          float[] values = scratch.floats(0, count);
          from.read(first, values, 0, count);
          if (add) {
            float[] earlier = scratch.floats(1, count);
            to.read(first, earlier, 0, count);
            for (int i = 0; i < count; i++) {
              values[i] += earlier[i];
            }
          }
          to.write(first, values, 0, count);
        });
  }

  @Override
  public List<Launch> launches() {
    int width = Launch.packWidth(8, from, to);
    Kernel kernel =
        Kernel.of(Convert.class, "convert.cu", "convert")
            .with("FROM", from.type())
            .with("TO", to.type())
            .with("WIDTH", width);
    return List.of(
        kernel.launch(
            Math.ceilDiv(to.elements(), (long) width * THREADS),
            THREADS,
            from,
            to,
            to.elements(),
            add ? 1 : 0));
  }
}
