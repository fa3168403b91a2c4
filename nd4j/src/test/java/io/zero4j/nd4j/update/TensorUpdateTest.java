package io.zero4j.nd4j.update;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.sharding.optim.UpdateRule;
import java.util.List;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nesterovs;

/** What fitting a network does not reach: updates that are added, as SameDiff may ask. */
class TensorUpdateTest {
  private static final int COUNT = 6;

  static List<IUpdater> updaters() {
    return List.of(new Nesterovs(0.1, 0.9), new AdaDelta(), new Adam(0.1));
  }

  @ParameterizedTest
  @MethodSource("updaters")
  void anAscendingUpdateAndItsStateAreNd4js(IUpdater updater) {
    int kept = Updaters.moments(updater);
    INDArray state = Nd4j.zeros(DataType.FLOAT, (long) kept * COUNT);
    GradientUpdater<?> theirs = updater.instantiate(state, true);
    INDArray expected = Nd4j.zeros(DataType.FLOAT, COUNT);
    UpdateSpec updateSpec = new UpdateSpec(updater, List.of(), GradientNormalization.None, 0, true);
    float[] weights = new float[COUNT];
    float[][] moments = new float[UpdateRule.MOST_MOMENTS][COUNT];
    for (int step = 0; step < 3; step++) {
      INDArray gradient = Nd4j.arange(COUNT).castTo(DataType.FLOAT).subi(2.5 - step);
      TensorUpdate update = TensorUpdate.of("w", updateSpec, step, 0);
      float[] table = new float[update.coefficients().size()];
      IntStream.range(0, table.length)
          .forEach(i -> table[i] = update.coefficients().get(i).floatValue());
      update.rule().apply(table, gradient.toFloatVector(), weights, moments, COUNT);
      theirs.applyUpdater(gradient, step, 0);
      expected.addi(gradient);
    }
    assertThat(weights).containsExactly(expected.toFloatVector(), within(1e-5f));
    for (int i = 0; i < kept * COUNT; i++) {
      assertThat(moments[i / COUNT][i % COUNT]).isCloseTo(state.getFloat(i), within(1e-5f));
    }
  }
}
