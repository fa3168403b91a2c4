package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.io.IOException;
import java.nio.file.Path;
import java.util.function.Function;
import java.util.function.Supplier;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.transferlearning.TransferLearning;
import org.deeplearning4j.optimize.listeners.CollectScoresListener;
import org.deeplearning4j.util.ModelSerializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.schedule.ScheduleType;
import org.nd4j.linalg.schedule.StepSchedule;

class WholeWeightsTest {
  private static void fit(MultiLayerNetwork net, Rank rank) {
    net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
  }

  @Test
  void stockDl4jLoadsASavedNetworkAndGoesOnAlike(@TempDir Path folder) throws IOException {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            fit(net, rank);
            net.save(folder.resolve("net.zip").toFile());
          }
        });
    MultiLayerNetwork loaded =
        ModelSerializer.restoreMultiLayerNetwork(folder.resolve("net.zip").toFile(), true);
    assertClose(loaded.updaterState(), plain.updaterState());
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        4,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(loaded, Nets.stage(2), rank)) {
            fit(net, rank);
            assertClose(net.params(), plain.params());
          }
        });
    loaded.fit(Nets.iterator(Nets.vectors()));
    assertClose(loaded.params(), plain.params());
  }

  @Test
  void aTrainedGraphKeepsItsUpdaterStateAndItsFrozenLayers() {
    Supplier<ComputationGraph> start =
        () -> {
          ComputationGraph trained = Nets.plain(Nets.residual());
          trained.fit(Nets.iterator(Nets.vectors()));
          return new TransferLearning.GraphBuilder(trained).setFeatureExtractor("stem").build();
        };
    ComputationGraph half = start.get();
    half.fit(Nets.iterator(Nets.vectors()));
    ComputationGraph plain = start.get();
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(half, Nets.stage(3), rank)) {
            graph.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertClose(graph.params(), plain.params());
            assertThat(graph.summary()).isEqualTo(plain.summary());
          }
        });
  }

  private static void meddle(MultiLayerNetwork net, Runnable fit) {
    fit.run();
    net.getParam("0_W").muli(0.5);
    net.setParam("1_b", Nd4j.ones(17));
    net.setLearningRate(3e-3);
    fit.run();
    net.params().addi(0.01);
    net.setLearningRate(3, new StepSchedule(ScheduleType.EPOCH, 0.1, 0.5, 1));
    fit.run();
    net.setParams(net.params().mul(0.9));
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void editsRatesListenersAndScoresBehaveAsBefore(int stage) {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    CollectScoresListener expected = new CollectScoresListener(1);
    plain.setListeners(expected);
    meddle(plain, () -> plain.fit(Nets.iterator(Nets.vectors())));
    DataSet batch = Nets.vectors().getFirst();
    INDArray output = plain.output(batch.getFeatures());
    double score = plain.score(batch);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank)) {
            CollectScoresListener scores = new CollectScoresListener(1);
            net.setListeners(scores);
            meddle(net, () -> fit(net, rank));
            assertClose(net.params(), plain.params());
            assertClose(net.output(batch.getFeatures()), output);
            assertThat(net.score(batch)).isCloseTo(score, within(1e-5));
            assertThat(scores.getListScore().toDoubleArray())
                .containsExactly(expected.getListScore().toDoubleArray(), within(1e-5));
            assertThat(net.getLearningRate(0)).isEqualTo(3e-3);
            assertThat(net.summary()).isEqualTo(plain.summary());
          }
        });
  }

  @Test
  void ranksWithDifferentSeedsStartFromRankZerosOwnInitializer() {
    Function<Integer, MultiLayerConfiguration> conf =
        seed ->
            Nets.flat(
                Nets.defaults().seed(seed),
                Nets.dense(40)
                    .weightInit(
                        new org.deeplearning4j.nn.conf.distribution.OrthogonalDistribution(2))
                    .build(),
                Nets.output());
    INDArray expected = Nets.plain(conf.apply(1)).params();
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(conf.apply(1 + rank.index()), Nets.stage(3), rank)) {
            assertThat(net.params().toFloatVector()).isEqualTo(expected.toFloatVector());
            assertThat(net.getLayer(0).getParam("W").shape()).containsExactly(Nets.IN, 40);
          }
        });
  }

  @Test
  void theNetworksUpdaterWinsOverTheConfigsUnlessItIsNoOp() {
    Function<IUpdater, MultiLayerConfiguration> conf =
        updater ->
            Nets.flat(Nets.defaults().updater(updater), Nets.dense(20).build(), Nets.output());
    ZeroConfig config = Nets.config(2).optimizer("SGD", 0.25).build();
    MatchesPlainFitTest.assertMatches(conf.apply(new Adam()), Nets.vectors(), config, 2);
    MultiLayerNetwork plain = Nets.plain(conf.apply(new Sgd(0.25)));
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf.apply(new NoOp()), config, rank)) {
            fit(net, rank);
            assertClose(net.params(), plain.params());
          }
        });
  }
}
