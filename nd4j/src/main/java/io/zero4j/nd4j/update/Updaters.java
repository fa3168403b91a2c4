package io.zero4j.nd4j.update;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.runtime.BadInputException;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.learning.config.IUpdater;

/** What can be learnt of an {@link IUpdater} by trying it on a few numbers. */
final class Updaters {
  private static final int SAMPLE = 8;

  private Updaters() {}

  /** Whether its class is one of ND4J's own. */
  static boolean isStock(IUpdater updater) {
    return updater.getClass().getPackage().equals(IUpdater.class.getPackage());
  }

  /** How many values of state it keeps for each weight. */
  static int moments(IUpdater updater) {
    return (int) (updater.stateSize(SAMPLE) / SAMPLE);
  }

  /** Its first value of each moment. */
  static float[] initialMoments(IUpdater updater) {
    float[] first = new float[moments(updater)];
    if (first.length > 0) {
      INDArray state = Nd4j.zeros(DataType.FLOAT, (long) first.length * SAMPLE);
      updater.instantiate(state, true);
      for (int moment = 0; moment < first.length; moment++) {
        first[moment] = state.getFloat((long) moment * SAMPLE);
      }
    }
    return first;
  }

  /**
   * Refuses an updater that gives pieces of a tensor other updates than the whole, as one with
   * layer-wise norms does, or that keeps state outside its state array.
   */
  static void requireShardable(IUpdater updater, String tensor) {
    if (isStock(updater)) {
      return;
    }
    int moments = moments(updater);
    if (updater.stateSize(SAMPLE) != (long) moments * SAMPLE
        || updater.stateSize(SAMPLE / 2) != (long) moments * SAMPLE / 2
        || !piecesMatchWhole(updater, moments)) {
      throw new BadInputException(
          "the updater "
              + updater.getClass().getName()
              + " of "
              + tensor
              + " cannot be sharded: it must update each element by itself, and keep all its state in its state array");
    }
  }

  private static boolean piecesMatchWhole(IUpdater updater, int moments) {
    int half = SAMPLE / 2;
    GradientUpdater<?> whole = updater.instantiate(state(moments, SAMPLE), true);
    INDArray[] states = {state(moments, half), state(moments, half)};
    for (int iteration = 0; iteration < 3; iteration++) {
      INDArray expected = Nd4j.arange(SAMPLE).castTo(DataType.FLOAT).subi(2.5 - iteration);
      INDArray pieces = expected.dup();
      whole.applyUpdater(expected, iteration, 0);
      for (int piece = 0; piece < states.length; piece++) {
        updater
            .clone()
            .instantiate(states[piece], iteration == 0)
            .applyUpdater(FlatArrays.slice(pieces, (long) piece * half, half), iteration, 0);
      }
      if (expected.distance1(pieces) > 1e-5 * expected.norm1Number().doubleValue()) {
        return false;
      }
    }
    return true;
  }

  private static @Nullable INDArray state(int moments, long elements) {
    return moments == 0 ? null : Nd4j.zeros(DataType.FLOAT, moments * elements);
  }
}
