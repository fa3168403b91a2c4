package io.zero4j.nd4j;

import org.deeplearning4j.nn.conf.inputs.InputType;
import org.junit.jupiter.api.Test;

class LoweredLayersTest {
  @Test
  void denseLayersEndWherePlainFitDoes() {
    Lowered.assertMatchesPlainFit(
        Nets.flat(
            Nets.defaults().l1(1e-3).l2(1e-2),
            Nets.dense(7).build(),
            Nets.dense(4).hasBias(false).build(),
            Nets.output()),
        Nets.vectors());
    Lowered.assertMatchesPlainFit(Nets.residual(), Nets.vectors());
  }

  @Test
  void imagesAndMaskedSeriesPassThroughPreprocessors() {
    Lowered.assertMatchesPlainFit(
        Nets.stack(
            Nets.defaults(),
            InputType.convolutional(6, 6, 2),
            Nets.dense(4).build(),
            Nets.output()),
        Nets.images());
    Lowered.assertMatchesPlainFit(
        Nets.recurrent(Nets.defaults(), Nets.dense(4).build()), Nets.sequences());
  }
}
