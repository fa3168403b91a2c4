package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.util.List;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.constraint.MaxNormConstraint;
import org.deeplearning4j.nn.conf.graph.AttentionVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;

class MatchesPlainFitTest {
  static void assertMatches(
      MultiLayerConfiguration conf, List<DataSet> data, ZeroConfig config, int ranks) {
    assertMatches(conf, data, List.of(config), ranks);
  }

  private static void assertMatches(
      MultiLayerConfiguration conf, List<DataSet> data, List<ZeroConfig> configs, int... worlds) {
    MultiLayerNetwork plain = Nets.plain(conf);
    plain.fit(Nets.iterator(data));
    for (int ranks : worlds) {
      Zero.spawn(
          ranks,
          rank -> {
            for (ZeroConfig config : configs) {
              try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
                net.fit(Batches.split(Nets.iterator(data), rank));
                assertClose(net.params(), plain.params());
                assertThat(net.score()).isCloseTo(plain.score(), within(1e-4));
                assertThat(net.getIterationCount()).isEqualTo(plain.getIterationCount());
              }
            }
          });
    }
  }

  /** Stages 1 to 3 on 1, 3 and 4 ranks, against one plain fit. */
  private static void assertEveryLayoutMatches(MultiLayerConfiguration conf, List<DataSet> data) {
    assertMatches(conf, data, List.of(Nets.stage(1), Nets.stage(2), Nets.stage(3)), 1, 3, 4);
  }

  static void assertMatches(
      ComputationGraphConfiguration conf, List<DataSet> data, ZeroConfig config, int ranks) {
    ComputationGraph plain = Nets.plain(conf);
    plain.fit(Nets.iterator(data));
    Zero.spawn(
        ranks,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(conf, config, rank)) {
            graph.fit(Batches.split(Nets.iterator(data), rank));
            ComputationGraph whole = graph.consolidate(true);
            assertClose(whole.params(), plain.params());
            assertClose(whole.updaterState(), plain.updaterState());
            assertThat(graph.score()).isCloseTo(plain.score(), within(1e-4));
          }
        });
  }

  @Test
  void mlp() {
    assertEveryLayoutMatches(Nets.mlp(), Nets.vectors());
  }

  @Test
  void cnn() {
    assertEveryLayoutMatches(Nets.cnn(), Nets.images());
  }

  @Test
  void lstmWithMasks() {
    assertEveryLayoutMatches(Nets.lstm(), Nets.sequences());
  }

  @Test
  void bidirectionalLstm() {
    assertEveryLayoutMatches(Nets.bidirectional(), Nets.sequences());
  }

  @Test
  void selfAttention() {
    assertEveryLayoutMatches(Nets.attention(), Nets.sequences());
  }

  @Test
  void embedding() {
    assertEveryLayoutMatches(Nets.embedding(), Nets.tokens());
  }

  @EveryLayout
  void residualGraph(int stage, int ranks) {
    assertMatches(Nets.residual(), Nets.vectors(), Nets.stage(stage), ranks);
  }

  @EveryLayout
  void transferLearningLeavesFrozenLayers(int stage, int ranks) {
    MultiLayerNetwork start = Nets.transferred();
    MultiLayerNetwork plain = Nets.transferred();
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        ranks,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(start, Nets.stage(stage), rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertClose(net.params(), plain.params());
            assertThat(net.getLayer(1).params().toFloatVector())
                .isEqualTo(start.getLayer(1).params().toFloatVector());
          }
        });
  }

  @Test
  void stageZeroAndDefaultBuckets() {
    assertMatches(Nets.mlp(), Nets.vectors(), Nets.stage(0), 3);
    assertMatches(Nets.mlp(), Nets.vectors(), ZeroConfig.builder().stage(3).build(), 3);
  }

  @Test
  void truncatedBackpropagation() {
    for (var layer :
        List.of(
            new LSTM.Builder().nOut(7).build(),
            new MaskZeroLayer(new LSTM.Builder().nIn(Nets.IN).nOut(7).build(), 0))) {
      MultiLayerConfiguration conf = Nets.recurrent(Nets.defaults(), layer);
      conf.setBackpropType(BackpropType.TruncatedBPTT);
      conf.setTbpttFwdLength(2);
      conf.setTbpttBackLength(2);
      assertMatches(conf, Nets.sequences(), Nets.stage(3), 3);
    }
  }

  @Test
  void aWrapperLayer() {
    List<DataSet> data = Nets.sequences();
    for (int i = 0; i < data.size(); i++) {
      data.get(i).setLabels(Nets.vectors().get(i).getLabels());
      data.get(i).setLabelsMaskArray(null);
    }
    MultiLayerConfiguration conf =
        Nets.stack(
            Nets.defaults(),
            InputType.recurrent(Nets.IN),
            new LastTimeStep(new LSTM.Builder().nOut(7).build()),
            Nets.output());
    assertMatches(conf, data, Nets.stage(3), 3);
  }

  @Test
  void aVertexWithParameters() {
    ComputationGraphConfiguration conf =
        Nets.defaults()
            .graphBuilder()
            .addInputs("in")
            .addLayer("lstm", new LSTM.Builder().nOut(6).build(), "in")
            .addLayer("keys", new LSTM.Builder().nOut(6).build(), "in")
            .addLayer("values", new LSTM.Builder().nOut(6).build(), "in")
            .addVertex(
                "attention",
                new AttentionVertex.Builder()
                    .nInQueries(6)
                    .nInKeys(6)
                    .nInValues(6)
                    .nOut(6)
                    .nHeads(2)
                    .projectInput(true)
                    .build(),
                "lstm",
                "keys",
                "values")
            .addLayer("out", Nets.rnnOutput(), "attention")
            .setOutputs("out")
            .setInputTypes(InputType.recurrent(Nets.IN, Nets.TIME))
            .build();
    assertMatches(conf, Nets.sequences(), Nets.stage(3), 3);
  }

  @Test
  void constraintsAndAFrozenLayerThatPassesGradientsOn() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults(),
            Nets.dense(23).constrainWeights(new MaxNormConstraint(0.4, 0)).build(),
            new FrozenLayerWithBackprop(Nets.dense(9).build()),
            Nets.output());
    assertMatches(conf, Nets.vectors(), Nets.stage(1), 3);
    assertMatches(conf, Nets.vectors(), Nets.stage(3), 3);
  }

  @Test
  void gradientsThatAreNotDividedByTheBatch() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults().miniBatch(false).updater(new Sgd(0.01)),
            Nets.dense(23).build(),
            Nets.output());
    assertMatches(conf, Nets.vectors(), Nets.stage(2), 3);
  }

  @Test
  void adamKeepsItsOwnEpsilonPlacement() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults().updater(new Adam(0.1, 0.9, 0.999, 1e-2)),
            Nets.dense(23).build(),
            Nets.output());
    assertMatches(conf, Nets.vectors(), Nets.stage(3), 3);
  }

  @Test
  void batchNormAndDropoutOnOneRank() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults()
                .updater(new Nesterovs(0.05, 0.9))
                .gradientNormalization(GradientNormalization.ClipL2PerLayer)
                .gradientNormalizationThreshold(0.2),
            Nets.dense(23).build(),
            new BatchNormalization.Builder().build(),
            Nets.dense(9).dropOut(0.6).build(),
            Nets.output());
    for (int stage = 1; stage <= 3; stage++) {
      assertMatches(conf, Nets.vectors(), Nets.stage(stage), 1);
    }
  }
}
