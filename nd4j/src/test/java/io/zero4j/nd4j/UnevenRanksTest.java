package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Zero;
import io.zero4j.runtime.RunFailedException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.api.InvocationType;
import org.deeplearning4j.optimize.listeners.EvaluativeListener;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;

class UnevenRanksTest {
  static MultiLayerNetwork onMerged(
      MultiLayerConfiguration conf, List<DataSet> data, int batchesInStep) {
    MultiLayerNetwork plain = Nets.plain(conf);
    for (int at = 0; at < data.size(); at += batchesInStep) {
      plain.fit(DataSet.merge(data.subList(at, Math.min(data.size(), at + batchesInStep))));
    }
    return plain;
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void aRankThatRunsOutEarlyGoesAlong(int stage) {
    MultiLayerNetwork plain = onMerged(Nets.mlp(), Nets.vectors(), 2);
    Zero.spawn(
        2,
        rank -> {
          List<DataSet> own =
              IntStream.range(0, 5)
                  .filter(i -> i % 2 == rank.index())
                  .mapToObj(Nets.vectors()::get)
                  .toList();
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank)) {
            net.fit(Nets.iterator(own));
            assertClose(net.params(), plain.params());
            assertThat(net.getEpochCount()).isEqualTo(1);
          }
        });
  }

  @Test
  void dealtBatchesWorkInALoopOfOnesOwn() {
    MultiLayerNetwork plain = onMerged(Nets.mlp(), Nets.vectors(), 3);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            Batches.deal(Nets.iterator(Nets.vectors()), rank).forEachRemaining(net::fit);
            assertClose(net.params(), plain.params());
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void accumulationCountsEveryRowOnceEvenInAShortLastStep(int stage) {
    MultiLayerNetwork plain = onMerged(Nets.mlp(), Nets.vectors(), 3);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(
                  Nets.mlp(), Nets.config(stage).accumulationSteps(3).build(), rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertClose(net.params(), plain.params());
            assertThat(net.getIterationCount()).isEqualTo(2);
          }
        });
  }

  @Test
  void ranksEvaluateDisjointRowsInUnequalNumbersOfBatches() {
    Evaluation expected = Nets.plain(Nets.residual()).evaluate(Nets.iterator(Nets.vectors()));
    Evaluation merged = new Evaluation(Nets.CLASSES);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(3), rank)) {
            Evaluation own = graph.evaluate(Batches.deal(Nets.iterator(Nets.vectors()), rank));
            synchronized (merged) {
              merged.merge(own);
            }
          }
        });
    assertThat(merged.getNumRowCounter()).isEqualTo(29);
    assertThat(merged.confusionMatrix()).isEqualTo(expected.confusionMatrix());
  }

  @Test
  void belowStageThreeOneRankMayEvaluateAndConsolidateAlone() {
    MultiLayerNetwork plain = onMerged(Nets.mlp(), Nets.vectors(), 1);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(2), rank)) {
            Batches.split(Nets.iterator(Nets.vectors()), rank)
                .forEachRemaining(
                    batch -> {
                      net.fit(batch);
                      if (rank.index() == 0) {
                        net.evaluate(Nets.iterator(Nets.vectors()));
                      }
                    });
            if (rank.index() == 0) {
              assertClose(net.consolidate().params(), plain.params());
            }
          }
        });
  }

  @Test
  void aLoneWriteFailsNamingBothCalls() {
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    2,
                    rank -> {
                      try (ShardedNetwork net =
                          ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
                        if (rank.index() == 0) {
                          net.setParam("0_b", Nd4j.ones(31));
                        }
                        net.fit(Nets.vectors().getFirst());
                      }
                    }))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("rank 1 runs layer 0", "rank 0 writes layer 0");
  }

  @Test
  void aLoopThatEndsEarlyOnOneRankFailsInsteadOfWaiting() {
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    2,
                    rank -> {
                      try (ShardedNetwork net =
                          ShardedNetwork.of(Nets.mlp(), Nets.stage(1), rank)) {
                        Nets.vectors().subList(0, 4 + rank.index()).forEach(net::fit);
                      }
                    }))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContaining("starts a training batch, which needs all ranks");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void closingAfterAFailureDoesNotHideItsCause(boolean twoModels) {
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    3,
                    rank -> {
                      try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank);
                          ShardedNetwork other =
                              twoModels
                                  ? ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)
                                  : net) {
                        if (rank.index() == 1) {
                          throw new IllegalStateException("the user's fault");
                        }
                        other.fit(Nets.vectors().getFirst());
                      }
                    }))
        .hasMessage("the user's fault");
  }

  @Test
  void aListenerOfOneRankMayEvaluateAtStageThree() {
    MultiLayerNetwork plain = onMerged(Nets.mlp(), Nets.vectors(), 1);
    Evaluation expected = plain.evaluate(Nets.iterator(Nets.vectors()));
    EvaluativeListener listener =
        new EvaluativeListener(Nets.iterator(Nets.vectors()), 1, InvocationType.ITERATION_END);
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            if (rank.index() == 0) {
              net.setListeners(listener);
            }
            Batches.split(Nets.iterator(Nets.vectors()), rank).forEachRemaining(net::fit);
          }
        });
    assertThat(listener.getEvaluations()[0].stats()).isEqualTo(expected.stats());
  }

  @Test
  void theConfigsClippingTakesTheNormOfTheWeightsGradientsAlone() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults().updater(new Sgd(1)),
            new BatchNormalization.Builder().decay(0.1).build(),
            Nets.output());
    Map<String, INDArray> before = Nets.plain(conf).paramTable();
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(conf, Nets.config(1).gradientClipping(0.1).build(), rank)) {
            net.fit(Nets.vectors().getFirst());
            double squares =
                Stream.of("0_gamma", "0_beta", "1_W", "1_b")
                    .mapToDouble(key -> net.getParam(key).squaredDistance(before.get(key)))
                    .sum();
            assertThat(Math.sqrt(squares)).isCloseTo(0.1, within(1e-5));
          }
        });
  }

  @Test
  void ranksDrawDifferentDropoutMasks() {
    MultiLayerConfiguration conf =
        Nets.flat(Nets.defaults(), Nets.dense(40).dropOut(0.5).build(), Nets.output());
    Set<String> outputs = ConcurrentHashMap.newKeySet();
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(3), rank)) {
            outputs.add(net.output(Nets.vectors().getFirst().getFeatures(), true).toString());
          }
        });
    assertThat(outputs).hasSize(3);
  }
}
