package io.zero4j.nd4j.update;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.Nd4jRule;
import io.zero4j.sharding.optim.Update;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.IUpdater;

/**
 * One step of an updater of the user's, which works on copies of a range, a chunk at a time. It is
 * immutable, because it runs later and on another thread.
 */
final class CustomUpdater implements HostRule.Body {
  /** Large enough to hide the cost of an ND4J call, and small enough to stay in the cache. */
  private static final int CHUNK = 1 << 16;

  private final IUpdater updater;
  private final float[] coefficients;
  private final float sign;
  private final int iteration;
  private final int epoch;

  /** The coefficients are the first four of {@link Nd4jRule}. */
  CustomUpdater(IUpdater updater, float[] coefficients, float sign, int iteration, int epoch) {
    this.updater = updater;
    this.coefficients = coefficients;
    this.sign = sign;
    this.iteration = iteration;
    this.epoch = epoch;
  }

  @Override
  public void run(float factor, Update.State state, Workers workers) {
    long elements = state.masters().elements();
    int longest = (int) Math.min(CHUNK, elements);
    float[] values = new float[longest];
    float[] weights = new float[longest];
    try (TemporaryArray room = new TemporaryArray((1L + state.moments().size()) * longest)) {
      for (long at = 0; at < elements; at += CHUNK) {
        long first = at;
        int count = (int) Math.min(CHUNK, elements - at);
        state.gradients().read(at, values, 0, count);
        state.masters().read(at, weights, 0, count);
        Simd.scale(values, 0, count, factor);
        Nd4jRule.regularize(coefficients, values, weights, count);
        List<MemorySegment> moments =
            state.moments().stream().map(each -> each.slice(first, count).segment()).toList();
        applyUpdater(values, count, moments, room.array());
        Simd.scale(values, 0, count, sign);
        Nd4jRule.decay(coefficients, values, weights, count);
        state.masters().write(at, weights, 0, count);
        if (state.isMixed()) {
          state.weights().write(at, weights, 0, count);
        }
      }
    }
  }

  /** Overwrites the gradients with the update. */
  private void applyUpdater(
      float[] gradients, int count, List<MemorySegment> moments, INDArray room) {
    long bytes = (long) count * Float.BYTES;
    MemorySegment memory = FlatArrays.memory(room);
    MemorySegment.copy(gradients, 0, memory, ValueLayout.JAVA_FLOAT, 0, count);
    for (int moment = 0; moment < moments.size(); moment++) {
      memory.asSlice((1 + moment) * bytes).copyFrom(moments.get(moment));
    }
    INDArray view =
        moments.isEmpty() ? null : FlatArrays.slice(room, count, (long) moments.size() * count);
    updater
        .instantiate(view, false)
        .applyUpdater(FlatArrays.slice(room, 0, count), iteration, epoch);
    for (int moment = 0; moment < moments.size(); moment++) {
      moments.get(moment).copyFrom(memory.asSlice((1 + moment) * bytes, bytes));
    }
    MemorySegment.copy(memory, ValueLayout.JAVA_FLOAT, 0, gradients, 0, count);
  }
}
