package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Zero;
import io.zero4j.runtime.BadInputException;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.CenterLossOutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnLossLayer;
import org.deeplearning4j.nn.conf.layers.samediff.SameDiffLambdaLayer;
import org.junit.jupiter.api.Test;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.lossfunctions.impl.LossFMeasure;

/** Layers whose results on parts of a batch may not add up to that on the whole. */
class OwnLayersTest {
  private static final class Centred extends SameDiffLambdaLayer {
    private static final long serialVersionUID = 1;
    private final int axis;

    Centred(int axis) {
      this.axis = axis;
    }

    @Override
    public InputType getOutputType(int index, InputType input) {
      return input;
    }

    @Override
    public SDVariable defineLayer(SameDiff sd, SDVariable input) {
      return input.sub(input.mean(true, axis));
    }
  }

  private static MultiLayerConfiguration centred(int axis) {
    return Nets.flat(
        Nets.defaults().l2(1e-2), Nets.dense(6).build(), new Centred(axis), Nets.output());
  }

  private static void assertRefused(MultiLayerConfiguration conf, int ranks, String words) {
    Zero.Body body =
        rank ->
            ShardedNetwork.of(conf, Nets.config(3).accumulationSteps(3 - ranks).build(), rank)
                .fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
    assertThatThrownBy(() -> Zero.spawn(ranks, body))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(words, "one rank");
  }

  @Test
  void aLayerOfOnesOwnMustKeepRowsApart() {
    MatchesPlainFitTest.assertMatches(centred(1), Nets.vectors(), Nets.stage(3), 3);
    assertRefused(centred(0), 2, "Centred");
  }

  @Test
  void lossesOverTheWholeBatchAreRefusedInAnyLayerAndWithAccumulation() {
    CenterLossOutputLayer centres =
        new CenterLossOutputLayer.Builder()
            .activation(Activation.SOFTMAX)
            .nOut(Nets.CLASSES)
            .build();
    assertRefused(Nets.flat(Nets.defaults(), centres), 1, "CenterLossOutputLayer");
    RnnLossLayer measure =
        new RnnLossLayer.Builder(new LossFMeasure()).activation(Activation.SIGMOID).build();
    assertRefused(
        Nets.stack(Nets.defaults(), InputType.recurrent(Nets.IN), Nets.dense(1).build(), measure),
        2,
        "LossFMeasure");
  }
}
