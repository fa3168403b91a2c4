package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.WorkspaceMode;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.recurrent.TimeDistributed;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Nesterovs;

/** Batch norm takes its statistics over all rows of a step, wherever they are. */
class BatchNormTest {
  private static NeuralNetConfiguration.Builder defaults() {
    return Nets.defaults().updater(new Nesterovs(0.05, 0.9));
  }

  private static BatchNormalization.Builder norm() {
    return new BatchNormalization.Builder();
  }

  /** Each class has a mean of its own. On three ranks, two batches leave some without rows. */
  private static List<DataSet> orderedByClass(long... shapeOfRow) {
    Random random = new Random(2);
    return Stream.of(11, 2, 7, 2, 8)
        .map(
            rows -> {
              long[] shape = new long[shapeOfRow.length + 1];
              shape[0] = rows;
              System.arraycopy(shapeOfRow, 0, shape, 1, shapeOfRow.length);
              DataSet batch =
                  new DataSet(Nets.normal(random, shape), Nd4j.zeros(rows, Nets.CLASSES));
              for (int row = 0; row < rows; row++) {
                batch.getFeatures().slice(row).addi(row * Nets.CLASSES / rows);
                batch.getLabels().putScalar(row, row * Nets.CLASSES / rows, 1);
              }
              return batch;
            })
        .toList();
  }

  private static MultiLayerConfiguration dense() {
    return Nets.flat(
        defaults(),
        Nets.dense(9).build(),
        norm().build(),
        Nets.dense(7).build(),
        norm().useLogStd(false).decay(0.5).eps(1e-2).build(),
        Nets.output());
  }

  private static DataSetIterator share(List<DataSet> data, Rank rank) {
    return Batches.split(Nets.iterator(data), rank);
  }

  /** The parameters include the running statistics. */
  private static void assertMatches(INDArray actual, INDArray expected) {
    assertThat(actual.sub(expected).amaxNumber().doubleValue()).isLessThan(1e-4);
  }

  private static void assertMatchesPlainFit(
      MultiLayerConfiguration conf, List<DataSet> data, int stage, int ranks) {
    MultiLayerNetwork plain = Nets.plain(conf);
    plain.fit(Nets.iterator(data));
    Zero.spawn(
        ranks,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(stage), rank)) {
            net.fit(share(data, rank));
            assertMatches(net.params(), plain.params());
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"0, 3", "1, 2", "1, 3", "2, 2", "2, 3", "3, 2", "3, 3"})
  void denseLayers(int stage, int ranks) {
    assertMatchesPlainFit(dense(), orderedByClass(Nets.IN), stage, ranks);
  }

  @ParameterizedTest
  @CsvSource({"NCHW, 2, 3", "NHWC, 3, 2"})
  void convolutions(CNN2DFormat format, int stage, int ranks) {
    MultiLayerConfiguration conf =
        Nets.stack(
            defaults(),
            InputType.convolutional(5, 4, 2, format),
            new ConvolutionLayer.Builder(2, 2).nOut(6).dataFormat(format).build(),
            norm().build(),
            Nets.output());
    List<DataSet> data =
        format == CNN2DFormat.NCHW ? orderedByClass(2, 5, 4) : orderedByClass(5, 4, 2);
    assertMatchesPlainFit(conf, data, stage, ranks);
  }

  @ParameterizedTest
  @CsvSource({"Standard, 1", "TruncatedBPTT, 3"})
  void timeSteps(BackpropType type, int stage) {
    MultiLayerConfiguration conf =
        defaults()
            .list(
                new LSTM.Builder().nOut(6).build(),
                new TimeDistributed(norm().build(), RNNFormat.NCW),
                Nets.rnnOutput())
            .backpropType(type)
            .tBPTTLength(type == BackpropType.Standard ? 20 : 2)
            .setInputType(InputType.recurrent(Nets.IN, Nets.TIME))
            .build();
    assertMatchesPlainFit(conf, Nets.sequences(), stage, 3);
  }

  @Test
  void frozenAndLockedLayers() {
    MultiLayerConfiguration conf =
        Nets.flat(
            // With workspaces, plain DL4J fails in the backward of a frozen batch norm.
            defaults().trainingWorkspaceMode(WorkspaceMode.NONE),
            Nets.dense(9).build(),
            new FrozenLayerWithBackprop(norm().nIn(9).nOut(9).build()),
            norm().lockGammaBeta(true).gamma(1.5).beta(0.2).build(),
            Nets.output());
    assertMatchesPlainFit(conf, orderedByClass(Nets.IN), 2, 3);
  }

  @ParameterizedTest
  @CsvSource({"2, 3", "3, 2"})
  void aGraphWithBranches(int stage, int ranks) {
    ComputationGraphConfiguration conf =
        defaults()
            .graphBuilder()
            .addInputs("in")
            .addLayer("stem", Nets.dense(8).build(), "in")
            .addLayer("left", norm().build(), "stem")
            .addLayer("right", norm().build(), "in")
            .addVertex("both", new MergeVertex(), "left", "right")
            .addLayer("out", Nets.output(), "both")
            .setOutputs("out")
            .setInputTypes(InputType.feedForward(Nets.IN))
            .build();
    List<DataSet> data = orderedByClass(Nets.IN);
    ComputationGraph plain = Nets.plain(conf);
    plain.fit(Nets.iterator(data));
    Zero.spawn(
        ranks,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(conf, Nets.stage(stage), rank)) {
            graph.fit(share(data, rank));
            assertMatches(graph.params(), plain.params());
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"1, 1", "2, 3", "3, 2"})
  void accumulatedBatchesAreOne(int stage, int ranks, @TempDir Path folder) {
    List<DataSet> data = orderedByClass(Nets.IN);
    MultiLayerNetwork plain = UnevenRanksTest.onMerged(dense(), data, 3);
    ZeroConfig config = Nets.config(stage).accumulationSteps(3).build();
    Zero.spawn(
        ranks,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(dense(), config, rank)) {
            net.fit(share(data, rank));
            assertMatches(net.params(), plain.params());
            assertThat(net.getIterationCount()).isEqualTo(2);
            net.fit(data.getFirst());
            assertThatThrownBy(() -> net.saveCheckpoint(folder)).hasMessageContaining("accumulate");
          }
        });
  }

  @Test
  void aRankMayRunOutWhileBatchesAccumulate() {
    List<DataSet> data = orderedByClass(Nets.IN);
    // Rank 0 has the first four batches, and rank 1 the last.
    MultiLayerNetwork plain =
        UnevenRanksTest.onMerged(
            dense(), IntStream.of(0, 1, 4, 2, 3).mapToObj(data::get).toList(), 3);
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(dense(), Nets.config(3).accumulationSteps(2).build(), rank)) {
            net.fit(Nets.iterator(rank.index() == 0 ? data.subList(0, 4) : data.subList(4, 5)));
            assertMatches(net.params(), plain.params());
          }
        });
  }
}
