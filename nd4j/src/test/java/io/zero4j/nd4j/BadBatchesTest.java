package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.function.Consumer;
import org.deeplearning4j.exception.DL4JInvalidInputException;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.NeuralNetwork;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.deeplearning4j.optimize.listeners.PerformanceListener;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;

/** Batches that do not suit the model, or that are empty. */
class BadBatchesTest {
  private static final DataSet GOOD = Nets.vectors().getFirst();
  private static final DataSet WIDE_LABELS = new DataSet(GOOD.getFeatures(), Nd4j.ones(9, 7));

  /** The last rank has the bad batch; rank 0 has a good one, and rank 1 none. */
  private static void refuseThenFit(NeuralNetwork model, Rank rank) {
    Consumer<DataSet> fit =
        bad ->
            model.fit(
                rank.index() == rank.count() - 1
                    ? bad
                    : rank.index() == 0 ? GOOD.copy() : new DataSet());
    assertThatThrownBy(() -> fit.accept(WIDE_LABELS.copy()))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("rank " + (rank.count() - 1), "labels [rows, 7]");
    assertThatThrownBy(() -> fit.accept(new DataSet(GOOD.getFeatures(), null)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("no labels");
    assertThatThrownBy(() -> fit.accept(new DataSet(Nd4j.ones(9, 2), GOOD.getLabels())))
        .isInstanceOf(rank.count() == 1 ? DL4JInvalidInputException.class : BadInputException.class)
        .hasMessageContaining("Input size");
    DataSet masked = new DataSet(GOOD.getFeatures(), GOOD.getLabels(), null, Nd4j.ones(4, 1));
    assertThatThrownBy(() -> fit.accept(masked)).hasMessageContaining("labels mask [4, 1]");
    model.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
  }

  @ParameterizedTest
  @CsvSource({"2, 1", "1, 3", "3, 3"})
  void allRanksTurnDownABadBatchAndGoOnUnharmed(int stage, int ranks) {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()));
    ComputationGraph plainGraph = Nets.plain(Nets.residual());
    plainGraph.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        ranks,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank)) {
            refuseThenFit(net, rank);
            assertClose(net.params(), plain.params());
          }
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(stage), rank)) {
            refuseThenFit(graph, rank);
            assertClose(graph.params(), plainGraph.params());
          }
        });
  }

  @Test
  void aSameDiffOnOneRankOutlivesABadBatch() {
    SameDiff plain = ShardedSameDiffTest.graph();
    plain.fit(GOOD);
    Zero.spawn(
        1,
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(3), rank)) {
            assertThatThrownBy(() -> sd.fit(WIDE_LABELS))
                .hasMessageContaining("softmax_cross_entropy");
            sd.fit(GOOD);
            ShardedSameDiffTest.assertSame(sd, plain);
          }
        });
  }

  @Test
  void aFailureAfterTheFirstGradientEndsTrainingButNotTheWeights() {
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(2), rank)) {
            net.fit(GOOD);
            net.setListeners(
                new BaseTrainingListener() {
                  @Override
                  public void onBackwardPass(Model model) {
                    throw new IllegalStateException("the listener's fault");
                  }
                });
            assertThatThrownBy(() -> net.fit(GOOD)).hasMessage("the listener's fault");
            assertThatThrownBy(() -> net.fit(GOOD)).hasMessageContaining("failed halfway");
            assertThat(net.consolidate().getIterationCount()).isEqualTo(1);
          }
        });
  }

  @Test
  void listenersOnARankWithoutRowsSeeAnEmptyBatch() {
    Zero.spawn(
        2,
        rank -> {
          DataSet batch = rank.index() == 0 ? GOOD : new DataSet();
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank);
              ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(1), rank)) {
            net.setListeners(new PerformanceListener(1, true));
            graph.setListeners(new PerformanceListener(1, true));
            net.fit(batch);
            graph.fit(batch);
            assertThat(List.of(net.batchSize(), graph.batchSize()))
                .containsOnly(batch.numExamples());
          }
        });
  }
}
