package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Moves Muon's momentum, and writes Nesterov's direction. It does nothing in a skipped step.
 *
 * @param gradientFactor see {@link Update}
 * @param direction null where another rank orthogonalizes its own copy
 * @param rounding for a momentum in bf16
 */
public record MuonMomentum(
    float decay,
    Buffer gradientFactor,
    Buffer gradients,
    Buffer momentum,
    @Nullable Buffer direction,
    @Nullable StochasticRounding rounding)
    implements KernelOp {
  private static final int THREADS = 256;

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(gradientFactor, gradients, rounding == null ? null : rounding.update());
    accesses.writes(momentum, direction);
  }

  @Override
  public long rereadBytes() {
    return momentum.bytes();
  }

  @Override
  public void run(Workers workers) {
    float factor = gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0);
    if (factor == 0) {
      return;
    }
    workers.tiles(
        momentum.elements(),
        (first, count, scratch) -> {
          float[] values = scratch.floats(0, count);
          float[] moment = scratch.floats(1, count);
          gradients.read(first, values, 0, count);
          momentum.read(first, moment, 0, count);
          for (int i = 0; i < count; i++) {
            float gradient = factor * values[i];
            moment[i] += (1 - decay) * (gradient - moment[i]);
            values[i] = gradient + decay * (moment[i] - gradient);
          }
          int[] bits = rounding == null ? null : rounding.bits(first, count, scratch);
          Update.store(momentum, 1, first, moment, count, bits);
          if (direction != null) {
            direction.write(first, values, 0, count);
          }
        });
  }

  @Override
  public List<Launch> launches() {
    int width =
        Launch.packWidth(
            rounding == null ? 4 : rounding.packWidth(8), gradients, momentum, direction);
    Kernel kernel =
        Kernel.of(MuonMomentum.class, "update.cu", "muon_momentum")
            .with("GRADIENT", gradients.type())
            .with("MOMENT", momentum.type())
            .with("WEIGHT", direction == null ? momentum.type() : direction.type())
            .with("WIDTH", width);
    return List.of(
        kernel.launch(
            Math.ceilDiv(momentum.elements(), (long) width * THREADS),
            THREADS,
            gradientFactor,
            decay,
            gradients,
            momentum,
            direction,
            momentum.elements(),
            rounding == null ? null : rounding.update(),
            rounding == null ? 0L : rounding.key(),
            rounding == null ? 0L : rounding.first()));
  }
}
