package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import java.util.List;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorSpecies;

/**
 * The rules on the Vector API, straight over the memory of masters and moments. That saves copying
 * them into arrays and back. Each loop does its rule's operations in the same order, and so gives
 * the same bits.
 */
final class VectorRules {
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int LANES = FLOATS.length();

  private final float[] table;
  private final MemorySegment masters;
  private final MemorySegment firsts;
  private final MemorySegment seconds;
  private final UpdateRule rule;

  VectorRules(UpdateRule rule, float[] coefficients, Update.State state) {
    List<Buffer> moments = state.moments();
    this.rule = rule;
    this.table = coefficients;
    this.masters = state.masters().segment();
    this.firsts = moments.isEmpty() ? MemorySegment.NULL : moments.getFirst().segment();
    this.seconds = moments.size() < 2 ? MemorySegment.NULL : moments.get(1).segment();
  }

  /**
   * Updates {@code count} elements from {@code first} on.
   *
   * @param values holds the gradients, and is left holding the new weights
   * @return false, with nothing done, if the elements are not whole vectors or the rule has no loop
   */
  boolean apply(float[] values, long first, int count) {
    if (count % LANES != 0) {
      return false;
    }
    long start = first * Float.BYTES;
    switch (rule) {
      case Adam _ -> adam(values, start, count);
      case Lion _ -> lion(values, start, count);
      case Adagrad _ -> adagrad(values, start, count);
      case Sgd _ -> sgd(values, start, count);
      case Nd4jRule _, HostRule _ -> {
        return false;
      }
    }
    return true;
  }

  private void adam(float[] values, long start, int count) {
    float coupledDecay = table[0];
    float shrink = table[1];
    float pull1 = table[2];
    float pull2 = table[3];
    float stepSize = table[4];
    float floor = table[5];
    for (int i = 0; i < count; i += LANES) {
      long at = start + (long) i * Float.BYTES;
      FloatVector weight = load(masters, at);
      FloatVector first = load(firsts, at);
      FloatVector second = load(seconds, at);
      FloatVector gradient = FloatVector.fromArray(FLOATS, values, i).add(weight.mul(coupledDecay));
      first = first.add(gradient.sub(first).mul(pull1));
      second = second.add(gradient.mul(gradient).sub(second).mul(pull2));
      weight =
          weight.sub(weight.mul(shrink).add(first.mul(stepSize).div(second.sqrt().add(floor))));
      store(first, firsts, at);
      store(second, seconds, at);
      store(weight, masters, at);
      weight.intoArray(values, i);
    }
  }

  private void lion(float[] values, long start, int count) {
    float shrink = table[0];
    float pull1 = table[1];
    float pull2 = table[2];
    float learningRate = table[3];
    for (int i = 0; i < count; i += LANES) {
      long at = start + (long) i * Float.BYTES;
      FloatVector weight = load(masters, at);
      FloatVector first = load(firsts, at);
      FloatVector gap = FloatVector.fromArray(FLOATS, values, i).sub(first);
      FloatVector blend = first.add(gap.mul(pull1));
      FloatVector sign =
          blend.blend(1, blend.compare(VectorOperators.GT, 0)).blend(-1, blend.lt(0));
      weight = weight.sub(weight.mul(shrink).add(sign.mul(learningRate)));
      store(first.add(gap.mul(pull2)), firsts, at);
      store(weight, masters, at);
      weight.intoArray(values, i);
    }
  }

  private void adagrad(float[] values, long start, int count) {
    float decay = table[0];
    float initialSum = table[1];
    float learningRate = table[2];
    float floor = table[3];
    for (int i = 0; i < count; i += LANES) {
      long at = start + (long) i * Float.BYTES;
      FloatVector weight = load(masters, at);
      FloatVector gradient = FloatVector.fromArray(FLOATS, values, i).add(weight.mul(decay));
      FloatVector sum = load(firsts, at).add(gradient.mul(gradient).add(initialSum));
      weight = weight.sub(gradient.mul(learningRate).div(sum.sqrt().add(floor)));
      store(sum, firsts, at);
      store(weight, masters, at);
      weight.intoArray(values, i);
    }
  }

  /** Without momentum, the velocity is the gradient itself and has no memory. */
  private void sgd(float[] values, long start, int count) {
    boolean remembers = rule.moments() > 0;
    float decay = table[0];
    float keep = table[1];
    float intake = table[2];
    float gradientStep = table[3];
    float velocityStep = table[4];
    for (int i = 0; i < count; i += LANES) {
      long at = start + (long) i * Float.BYTES;
      FloatVector weight = load(masters, at);
      FloatVector gradient = FloatVector.fromArray(FLOATS, values, i).add(weight.mul(decay));
      FloatVector velocity = gradient.mul(intake);
      if (remembers) {
        velocity = load(firsts, at).mul(keep).add(velocity);
        store(velocity, firsts, at);
      }
      weight = weight.sub(gradient.mul(gradientStep).add(velocity.mul(velocityStep)));
      store(weight, masters, at);
      weight.intoArray(values, i);
    }
  }

  private static FloatVector load(MemorySegment from, long at) {
    return FloatVector.fromMemorySegment(FLOATS, from, at, ByteOrder.LITTLE_ENDIAN);
  }

  private static void store(FloatVector vector, MemorySegment to, long at) {
    vector.intoMemorySegment(to, at, ByteOrder.LITTLE_ENDIAN);
  }
}
