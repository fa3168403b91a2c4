package io.zero4j.nd4j;

import io.zero4j.engine.ZeroConfig;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import net.jqwik.api.EdgeCasesMode;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.misc.ElementWiseMultiplicationLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.learning.config.AMSGrad;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.AdaMax;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;

class RandomNetworksTest {
  /** Their epsilons keep a gradient near zero from turning rounding into a whole step. */
  private static final List<IUpdater> UPDATERS =
      List.of(
          new Sgd(0.05),
          new Nesterovs(0.02, 0.9),
          new Adam(1e-2, 0.8, 0.99, 1e-4),
          new AMSGrad(1e-2, 0.9, 0.999, 1e-4),
          new AdaMax(1e-3),
          new Nadam(1e-3, 0.9, 0.999, 1e-4),
          new AdaGrad(1e-2, 1e-3),
          new RmsProp(1e-3, 0.9, 1e-4),
          new AdaDelta());

  @Property(tries = 20, seed = "4", shrinking = ShrinkingMode.OFF, edgeCases = EdgeCasesMode.NONE)
  void anyNetworkMatchesPlainFit(@ForAll long seed) {
    Random random = new Random(seed);
    boolean overTime = random.nextInt(4) == 0;
    List<org.deeplearning4j.nn.conf.layers.Layer> layers = new ArrayList<>();
    for (int depth = 1 + random.nextInt(4); depth > 0; depth--) {
      layers.add(overTime ? recurrent(random) : dense(random));
      if (!overTime && random.nextInt(4) == 0) {
        long width = ((DenseLayer) layers.getLast()).getNOut();
        layers.add(
            random.nextBoolean()
                ? new ActivationLayer(Activation.SOFTSIGN)
                : vary(new ElementWiseMultiplicationLayer.Builder().nOut(width), random).build());
      }
    }
    layers.add(overTime ? Nets.rnnOutput() : Nets.output());
    MultiLayerConfiguration conf =
        Nets.stack(
            Nets.defaults().seed(seed).updater(pick(UPDATERS, random)),
            overTime ? InputType.recurrent(Nets.IN) : InputType.feedForward(Nets.IN),
            layers.toArray(org.deeplearning4j.nn.conf.layers.Layer[]::new));
    int stage = random.nextInt(4);
    ZeroConfig config =
        Nets.config(stage)
            .set("zero_optimization.reduce_bucket_size", random.nextInt(2) * 1000)
            .overlapCommunication(random.nextBoolean())
            .build();
    MatchesPlainFitTest.assertMatches(
        conf, overTime ? Nets.sequences() : Nets.vectors(), config, 1 + random.nextInt(4));
  }

  private static DenseLayer dense(Random random) {
    return vary(Nets.dense(3 + random.nextInt(25)).hasBias(random.nextInt(4) > 0), random).build();
  }

  private static org.deeplearning4j.nn.conf.layers.Layer recurrent(Random random) {
    int width = 2 + random.nextInt(6);
    var layer =
        random.nextBoolean()
            ? vary(new LSTM.Builder().nOut(width), random).build()
            : vary(new SimpleRnn.Builder().nOut(width), random).build();
    return random.nextInt(3) == 0 ? new Bidirectional(layer) : layer;
  }

  static <B extends BaseLayer.Builder<?>> B vary(B layer, Random random) {
    layer.updater(pick(UPDATERS, random).clone());
    if (random.nextInt(3) == 0) {
      layer.biasUpdater(pick(UPDATERS, random).clone());
    }
    layer.gradientNormalization(pick(List.of(GradientNormalization.values()), random));
    layer.gradientNormalizationThreshold(0.05);
    switch (random.nextInt(5)) {
      case 0 -> layer.l1(1e-3);
      case 1 -> layer.l2(1e-2).l2Bias(1e-2);
      case 2 -> layer.weightDecay(1e-2, random.nextBoolean());
      default -> {}
    }
    return layer;
  }

  static <T> T pick(List<T> choices, Random random) {
    return choices.get(random.nextInt(choices.size()));
  }
}
