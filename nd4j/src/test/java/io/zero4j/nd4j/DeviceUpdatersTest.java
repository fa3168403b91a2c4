package io.zero4j.nd4j;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.constraint.MaxNormConstraint;
import org.deeplearning4j.nn.conf.constraint.MinMaxNormConstraint;
import org.deeplearning4j.nn.conf.constraint.NonNegativeConstraint;
import org.deeplearning4j.nn.conf.constraint.UnitNormConstraint;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.learning.config.AMSGrad;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.AdaMax;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.schedule.ExponentialSchedule;
import org.nd4j.linalg.schedule.ScheduleType;

/** The engine's kernels for DL4J's updaters and constraints, with offloading, against plain fit. */
class DeviceUpdatersTest {
  private static ExponentialSchedule falling(double from) {
    return new ExponentialSchedule(ScheduleType.ITERATION, from, 0.8);
  }

  @Test
  void everyUpdaterAndConstraint() {
    var conf =
        Nets.stack(
            Nets.defaults().updater(new Sgd(0.05)),
            InputType.feedForward(Nets.IN),
            Nets.dense(11)
                .updater(new Nesterovs(falling(0.05), falling(0.9)))
                .biasUpdater(new AdaDelta())
                .constrainWeights(new MinMaxNormConstraint(0.7, 0.9, 0.8, 1))
                .build(),
            new BatchNormalization.Builder()
                .gradientNormalization(GradientNormalization.ClipL2PerLayer)
                .gradientNormalizationThreshold(0.05)
                .build(),
            Nets.dense(13)
                .updater(new AMSGrad(1e-2, 0.9, 0.5, 1e-4))
                .biasUpdater(new AdaGrad(1e-2, 1e-3))
                .constrainWeights(new UnitNormConstraint(0))
                .constrainBias(new NonNegativeConstraint())
                .build(),
            Nets.dense(9)
                .updater(new Adam(1e-2, 0.8, 0.99, 1e-4))
                .biasUpdater(new RmsProp(1e-3, 0.9, 1e-4))
                .l1(1e-3)
                .constrainBias(new MaxNormConstraint(1e-3, 0))
                .build(),
            Nets.dense(7)
                .updater(new Nadam(1e-3, 0.9, 0.999, 1e-4))
                .biasUpdater(new AdaMax(1e-3))
                .weightDecay(0.1)
                .build(),
            Nets.output());
    MatchesPlainFitTest.assertMatches(
        conf,
        Nets.vectors(),
        Nets.config(3).set("zero_optimization.offload_optimizer.device", "cpu").build(),
        3);
  }

  @Test
  void aReplayedStepFollowsSchedulesNormsAndConstraints() {
    var conf =
        Nets.stack(
            Nets.defaults()
                .updater(new Nesterovs(falling(0.05), falling(0.9)))
                .gradientNormalization(GradientNormalization.RenormalizeL2PerLayer),
            InputType.feedForward(Nets.IN),
            Nets.dense(11).l2(0.1).constrainWeights(new MaxNormConstraint(0.7, 0)).build(),
            Nets.output());
    MultiLayerNetwork plain = Nets.plain(conf);
    plain.fit(Nets.iterator(Nets.vectors()));
    ZeroConfig config = Lowered.config(3).set("runtime.graphs", true).build();
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            Lowered.assertClose("weight", net.params(), plain.params(), 2e-5);
          }
        });
  }

  @Test
  void constraintsInsideAWrapper() {
    var conf =
        Nets.stack(
            Nets.defaults().updater(new Sgd(0.05)),
            InputType.recurrent(Nets.IN),
            new Bidirectional(
                new LSTM.Builder()
                    .nOut(3)
                    .constrainInputWeights(new MaxNormConstraint(0.3, 0))
                    .constrainRecurrent(new UnitNormConstraint(1))
                    .build()),
            Nets.rnnOutput());
    MatchesPlainFitTest.assertMatches(conf, Nets.sequences(), Nets.config(2).build(), 2);
  }
}
