package io.zero4j.sharding.store;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.Arrays;
import java.util.List;

/** Normally distributed values that a device can make by itself, by Box and Muller's method. */
public record Gaussian(float mean, float deviation, long key) {
  private static final float UNIT = 0x1p-24f;

  /** Fills {@code values} with the elements from index {@code first} on. */
  public void fill(long first, float[] values) {
    fill(first, values, values.length);
  }

  private void fill(long first, float[] values, int count) {
    if (deviation == 0) {
      Arrays.fill(values, 0, count, mean);
      return;
    }
    // Two neighbours share one draw, as the two sides of a point on a circle.
    for (int i = (int) -(first & 1); i < count; i += 2) {
      long bits = CounterRng.bits(key, (first + i) / 2);
      double radius = deviation * Math.sqrt(-2 * Math.log(((bits >>> 40) + 1) * UNIT));
      double angle = 2 * Math.PI * ((bits & 0xffffff) * UNIT);
      if (i >= 0) {
        values[i] = mean + (float) (radius * Math.cos(angle));
      }
      if (i + 1 < count) {
        values[i + 1] = mean + (float) (radius * Math.sin(angle));
      }
    }
  }

  /** Writes the values from index {@code first} on. */
  public record Fill(Gaussian gaussian, long first, Buffer to) implements KernelOp {
    private static final int THREADS = 256;

    @Override
    public void declare(Accesses accesses) {
      accesses.writes(to);
    }

    @Override
    public void run(Workers workers) {
      workers.tiles(
          to.elements(),
          (at, count, scratch) -> {
            float[] values = scratch.floats(0, count);
            gaussian.fill(first + at, values, count);
            to.write(at, values, 0, count);
          });
    }

    @Override
    public List<Launch> launches() {
      Kernel kernel = Kernel.of(Gaussian.class, "gaussian.cu", "gaussian").with("T", to.type());
      return List.of(
          kernel.launch(
              Math.ceilDiv(to.elements(), THREADS),
              THREADS,
              to,
              to.elements(),
              first,
              gaussian.key,
              gaussian.mean,
              gaussian.deviation));
    }
  }
}
