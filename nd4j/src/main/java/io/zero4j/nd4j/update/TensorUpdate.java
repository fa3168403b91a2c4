package io.zero4j.nd4j.update;

import io.zero4j.nd4j.array.Flat;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.Update;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.Adam;

/**
 * One step's update of one tensor, in DL4J's order: the mean, normalization, L1 and L2, the
 * updater, weight decay. It is immutable, because it runs later and on another thread.
 *
 * @param fixedScale replaces the engine's factor for a running statistic; NaN for anything else
 */
record TensorUpdate(
    Recipe recipe,
    Penalties penalties,
    double rate,
    int iteration,
    int epoch,
    double fixedScale,
    Squares squares)
    implements HostRule.Body {
  /** Large enough to hide the cost of an ND4J call, and small enough to stay in the cache. */
  private static final int CHUNK = 1 << 16;

  /**
   * The sum of squares that normalization goes by.
   *
   * @param summed of gradients that the engine's factor has yet to scale
   * @param fixed of running statistics, as they will be applied
   */
  record Squares(double summed, double fixed) {
    Squares plus(Squares other) {
      return new Squares(summed + other.summed, fixed + other.fixed);
    }
  }

  @Override
  public void run(float factor, Update.State state, Workers workers) {
    double norm = Math.sqrt(squares.summed * factor * factor + squares.fixed);
    float scale = (float) ((Double.isNaN(fixedScale) ? factor : fixedScale) * recipe.scaleAt(norm));
    boolean onlyScales =
        recipe.bound() == Float.POSITIVE_INFINITY && penalties.l1() == 0 && penalties.l2() == 0;
    Update.Preparation preparation =
        onlyScales
            ? Update.Preparation.scaling(scale)
            : (gradients, weights, count) -> prepare(scale, gradients, weights, count);
    if (recipe.updater() instanceof Adam adam && adam.getClass() == Adam.class) {
      fuse(adam, preparation, state, workers);
    } else {
      delegate(preparation, state);
    }
  }

  private void prepare(float scale, float[] gradients, float[] weights, int count) {
    Simd.scale(gradients, 0, count, scale);
    float bound = recipe.bound();
    if (bound < Float.POSITIVE_INFINITY) {
      for (int i = 0; i < count; i++) {
        gradients[i] = Math.max(-bound, Math.min(bound, gradients[i]));
      }
    }
    float l1 = penalties.l1();
    float l2 = penalties.l2();
    if (l1 != 0 || l2 != 0) {
      for (int i = 0; i < count; i++) {
        gradients[i] += l1 * Math.signum(weights[i]) + l2 * weights[i];
      }
    }
  }

  private float sign() {
    return recipe.ascends() ? -1 : 1;
  }

  /**
   * ND4J's Adam differs from the engine's in its epsilon alone, which bias correction leaves be.
   */
  private void fuse(
      Adam adam, Update.Preparation preparation, Update.State state, Workers workers) {
    // ND4J rounds the betas before it subtracts them from 1.
    var rule =
        new io.zero4j.sharding.optim.Adam(
            (float) adam.getBeta1(), (float) adam.getBeta2(), adam.getEpsilon(), true, true);
    float[] table =
        rule.withPlainEpsilon(iteration + 1L, sign() * rate, sign() * penalties.decay());
    Update.fuse(rule, table, preparation, state, workers);
  }

  /** Lets ND4J's own code work on copies of the range, a chunk at a time. */
  private void delegate(Update.Preparation preparation, Update.State state) {
    int moments = Updaters.moments(recipe.updater());
    long elements = state.masters().elements();
    int longest = (int) Math.min(CHUNK, elements);
    float[] gradients = new float[longest];
    float[] weights = new float[longest];
    float sign = sign();
    float decay = penalties.decay();
    try (TemporaryArray room = new TemporaryArray((1L + moments) * longest)) {
      for (long at = 0; at < elements; at += CHUNK) {
        int count = (int) Math.min(CHUNK, elements - at);
        state.gradients().read(at, gradients, 0, count);
        state.masters().read(at, weights, 0, count);
        preparation.apply(gradients, weights, count);
        applyUpdater(gradients, state.slice(at, count), moments, room.array());
        for (int i = 0; i < count; i++) {
          weights[i] -= sign * (gradients[i] + decay * weights[i]);
        }
        state.masters().write(at, weights, 0, count);
        if (state.isMixed()) {
          state.weights().write(at, weights, 0, count);
        }
      }
    }
  }

  /** Overwrites the gradients with the update. */
  private void applyUpdater(float[] gradients, Update.State chunk, int moments, INDArray room) {
    int count = (int) chunk.masters().elements();
    long bytes = (long) count * Float.BYTES;
    MemorySegment memory = Flat.memory(room);
    MemorySegment.copy(gradients, 0, memory, ValueLayout.JAVA_FLOAT, 0, count);
    for (int moment = 0; moment < moments; moment++) {
      memory.asSlice((1 + moment) * bytes).copyFrom(chunk.moments().get(moment).segment());
    }
    INDArray view = moments == 0 ? null : Flat.slice(room, count, (long) moments * count);
    recipe
        .updater()
        .instantiate(view, false)
        .applyUpdater(Flat.slice(room, 0, count), iteration, epoch);
    for (int moment = 0; moment < moments; moment++) {
      chunk.moments().get(moment).segment().copyFrom(memory.asSlice((1 + moment) * bytes, bytes));
    }
    MemorySegment.copy(memory, ValueLayout.JAVA_FLOAT, 0, gradients, 0, count);
  }
}
