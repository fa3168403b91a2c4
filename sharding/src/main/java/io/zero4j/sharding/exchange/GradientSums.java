package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.optim.AddGradients;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.settings.ShardingSettings;
import org.jspecify.annotations.Nullable;

/**
 * Puts micro-batches' gradients into a step's sums. Rounded to nearest, a sum in bf16 stops growing
 * once it is 256 to 512 times its terms, so longer ones are rounded stochastically.
 */
public final class GradientSums {
  public static final int MOST_TERMS_ROUNDED_TO_NEAREST = 256;

  private final Wiring wiring;
  private final @Nullable Buffer additions;

  public GradientSums(Wiring wiring) {
    this.wiring = wiring;
    additions =
        areStochastic(wiring.settings())
            ? wiring.arena().reserve(Category.BUFFERS, DataType.INT64, 1)
            : null;
  }

  /**
   * If they are, backward must not add to them itself. With tiles it would add many terms in each
   * micro-batch.
   */
  public static boolean areStochastic(ShardingSettings settings) {
    return settings.precision().accumulation() == DataType.BF16
        && settings.accumulation()
            > (settings.precision().tiled() ? 1 : MOST_TERMS_ROUNDED_TO_NEAREST);
  }

  /**
   * Issues the ops, on the reduce lane.
   *
   * @param add false in a step's first micro-batch, whose gradients may be the sums already
   */
  public void take(Buffer gradients, Buffer sums, boolean add) {
    if (additions != null) {
      wiring
          .lanes()
          .issue(
              Lane.REDUCE,
              add ? new AddGradients(gradients, sums, additions) : new Clear(additions));
    }
    if ((additions == null || !add) && !gradients.equals(sums)) {
      wiring.lanes().issue(Lane.REDUCE, new Convert(gradients, sums, add));
    }
  }
}
