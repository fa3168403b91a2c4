package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.schedule.ScheduleType;
import org.nd4j.linalg.schedule.StepSchedule;

class CheckpointTest {
  private static final Map<String, String> OWN = Map.of("file", "7");

  @TempDir Path folder;

  private static DataSetIterator rows(Rank rank) {
    return Batches.split(Nets.iterator(Nets.vectors()), rank);
  }

  @Test
  void aNetworkWithDropoutGoesOnWithTheSameBits() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults(),
            Nets.dense(31).build(),
            Nets.dense(17).dropOut(0.8).build(),
            Nets.output());
    Zero.spawn(
        2,
        rank -> {
          INDArray unbroken;
          try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(3), rank)) {
            net.fit(rows(rank));
            net.saveCheckpoint(folder, OWN);
            net.fit(rows(rank));
            unbroken = net.consolidate().params();
          }
          try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(3), rank)) {
            assertThat(net.loadCheckpoint(folder)).isEqualTo(OWN);
            assertThat(List.of(net.getIterationCount(), net.getEpochCount())).containsExactly(5, 1);
            net.fit(rows(rank));
            assertThat(net.consolidate().params().toFloatVector())
                .isEqualTo(unbroken.toFloatVector());
          }
        });
  }

  @Test
  void aNetworkGoesOnWithOtherRanksAtAnotherStage() {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            net.fit(rows(rank));
            net.saveCheckpoint(folder);
          }
        });
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(1), rank)) {
            net.loadCheckpoint(folder);
            net.fit(rows(rank));
            assertClose(net.params(), plain.params());
          }
        });
  }

  @Test
  void aGraphGoesOnWithOtherRanksAtAnotherStage() {
    ComputationGraph plain = Nets.plain(Nets.residual());
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(3), rank)) {
            graph.fit(rows(rank));
            graph.saveCheckpoint(folder, OWN);
          }
        });
    Zero.spawn(
        2,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(1), rank)) {
            graph.loadCheckpoint(folder);
            graph.fit(rows(rank));
            assertClose(graph.params(), plain.params());
            assertThat(graph.getEpochCount()).isEqualTo(2);
          }
        });
  }

  @Test
  void aSameDiffGoesOnWithOtherRanks() {
    SameDiff plain = ShardedSameDiffTest.graph();
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    for (int ranks : List.of(2, 1)) {
      Zero.spawn(
          ranks,
          rank -> {
            SameDiff sd = ShardedSameDiffTest.graph();
            try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(ranks + 1), rank)) {
              if (ranks == 2) {
                sd.fit(rows(rank), 1);
                sharded.saveCheckpoint(folder, OWN);
              } else {
                sharded.loadCheckpoint(folder);
                sd.fit(rows(rank), 1);
                ShardedSameDiffTest.assertSame(sharded.consolidate(), plain);
              }
            }
          });
    }
  }

  @Test
  void anOptimizerGoesOnWithOtherRanksAtAnotherStage() {
    Map<String, INDArray> expected = ZeroOptimizerTest.plain(new Adam(0.01), Nets.vectors());
    for (int ranks : List.of(2, 3)) {
      Zero.spawn(
          ranks,
          rank -> {
            Map<String, INDArray> weights = ZeroOptimizerTest.weights(ranks - 2);
            try (ZeroOptimizer optimizer =
                ZeroOptimizer.wrap(new Adam(0.01), weights, Nets.stage(ranks), rank)) {
              if (ranks == 2) {
                ZeroOptimizerTest.train(optimizer, weights, Nets.vectors().subList(0, 3), rank);
                optimizer.saveCheckpoint(folder);
              } else {
                optimizer.loadCheckpoint(folder);
                ZeroOptimizerTest.train(optimizer, weights, Nets.vectors().subList(3, 5), rank);
                expected.forEach((name, values) -> assertClose(optimizer.get(name), values));
              }
            }
          });
    }
  }

  @Test
  void anOptimizersArraysShowTheLoadAtOnceAndAnotherUpdaterIsRefused() {
    Zero.spawn(
        2,
        rank -> {
          INDArray w = Nd4j.ones(200);
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(new Adam(0.1), Map.of("w", w), Nets.stage(2), rank)) {
            optimizer.step(Map.of("w", w.dup()));
            optimizer.saveCheckpoint(folder, OWN);
            INDArray saved = w.dup();
            optimizer.step(Map.of("w", w.dup()));
            INDArray next = w.dup();
            optimizer.loadCheckpoint(folder);
            assertClose(w, saved);
            optimizer.step(Map.of("w", w.dup()));
            assertClose(w, next);
          }
          try (ZeroOptimizer other =
              ZeroOptimizer.wrap(
                  new Nadam(0.1), Map.of("w", Nd4j.ones(200)), Nets.stage(2), rank)) {
            assertThatThrownBy(() -> other.loadCheckpoint(folder))
                .hasMessageContaining("the updater of w is Adam, not Nadam");
          }
        });
  }

  @Test
  void ratesThatWereSetComeBack(@TempDir Path saved) {
    Consumer<MultiLayerNetwork> slowDown =
        net -> {
          net.setLearningRate(1e-3);
          net.setLearningRate(3, new StepSchedule(ScheduleType.ITERATION, 0.3, 0.5, 2));
        };
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    slowDown.accept(plain);
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(2), rank)) {
            slowDown.accept(net);
            net.saveCheckpoint(saved);
          }
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            net.loadCheckpoint(saved);
            net.fit(Nets.iterator(Nets.vectors()));
            Nets.assertClose(net.params(), plain.params());
          }
        });
  }
}
