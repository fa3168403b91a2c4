package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.array.FlatArrays;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Compares a lowered model, on 1 and on 3 ranks, with plain {@code fit}. The first is on a GPU if
 * there is one.
 */
final class Lowered {
  private static final double TOLERANCE = 2e-5;

  /** The weights at the end, the score of each step, and the outputs for the first batch. */
  private record Outcome(INDArray weights, List<Double> scores, List<INDArray> outputs) {}

  private Lowered() {}

  static ZeroConfig.Builder config(int stage) {
    return Nets.config(stage).set("runtime.kernels", "zero4j");
  }

  static void assertMatchesPlainFit(MultiLayerConfiguration conf, List<DataSet> batches) {
    assertMatchesPlainFit(conf, batches, TOLERANCE);
  }

  /** The tolerance is relative to numbers above 1. */
  static void assertMatchesPlainFit(
      MultiLayerConfiguration conf, List<DataSet> batches, double tolerance) {
    Outcome plain = fit(Nets.plain(conf), Nets.iterator(batches), batches.getFirst());
    onRanks(
        (config, rank) -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
            assertThat(net.kernels()).isEqualTo("zero4j");
            assertClose(
                fit(net, Batches.split(Nets.iterator(batches), rank), batches.getFirst()),
                plain,
                tolerance,
                rank);
          }
        });
  }

  static void assertMatchesPlainFit(ComputationGraphConfiguration conf, List<DataSet> batches) {
    assertMatchesPlainFit(conf, batches, TOLERANCE);
  }

  static void assertMatchesPlainFit(
      ComputationGraphConfiguration conf, List<DataSet> batches, double tolerance) {
    assertGraphMatchesPlainFit(
        conf, batches.stream().map(DataSet::toMultiDataSet).toList(), tolerance);
  }

  /** For several inputs or outputs. */
  static void assertGraphMatchesPlainFit(
      ComputationGraphConfiguration conf, List<MultiDataSet> batches, double tolerance) {
    Outcome plain = fit(Nets.plain(conf), iterator(batches), batches.getFirst());
    onRanks(
        (config, rank) -> {
          try (ShardedGraph net = ShardedGraph.of(conf, config, rank)) {
            assertThat(net.kernels()).isEqualTo("zero4j");
            assertClose(
                fit(net, Batches.split(iterator(batches), rank), batches.getFirst()),
                plain,
                tolerance,
                rank);
          }
        });
  }

  private static void onRanks(BiConsumer<ZeroConfig, Rank> body) {
    Zero.spawn(rank -> body.accept(config(0).build(), rank));
    Zero.spawn(3, rank -> body.accept(config(3).build(), rank));
  }

  private static MultiDataSetIterator iterator(List<MultiDataSet> batches) {
    return new MultiDataSetIteratorAdapter(Nets.iterator(List.of())) {
      private int next;

      @Override
      public boolean hasNext() {
        return next < batches.size();
      }

      @Override
      public MultiDataSet next() {
        return batches.get(next++).copy();
      }

      @Override
      public void reset() {
        next = 0;
      }
    };
  }

  private static TrainingListener collecting(List<Double> scores) {
    return new BaseTrainingListener() {
      @Override
      public void iterationDone(org.deeplearning4j.nn.api.Model model, int iteration, int epoch) {
        scores.add(model.score());
      }
    };
  }

  private static Outcome fit(MultiLayerNetwork net, DataSetIterator batches, DataSet probe) {
    List<Double> scores = new ArrayList<>();
    net.setListeners(collecting(scores));
    net.fit(batches);
    scores.add(net.score(probe.copy()));
    INDArray output =
        net.output(
            probe.getFeatures().dup(),
            false,
            probe.getFeaturesMaskArray(),
            probe.getLabelsMaskArray());
    return new Outcome(net.params().dup(), scores, List.of(output));
  }

  private static Outcome fit(
      ComputationGraph net, MultiDataSetIterator batches, MultiDataSet probe) {
    List<Double> scores = new ArrayList<>();
    net.setListeners(collecting(scores));
    net.fit(batches);
    INDArray[] outputs =
        net.output(
            false,
            probe.copy().getFeatures(),
            probe.getFeaturesMaskArrays(),
            probe.getLabelsMaskArrays());
    scores.add(net.score(probe.copy()));
    return new Outcome(net.params().dup(), scores, List.of(outputs));
  }

  private static void assertClose(Outcome actual, Outcome expected, double tolerance, Rank rank) {
    assertClose(rank + ", weight", actual.weights, expected.weights, tolerance);
    assertClose(
        rank + ", score", Nd4j.create(actual.scores), Nd4j.create(expected.scores), tolerance);
    for (int i = 0; i < expected.outputs.size(); i++) {
      assertThat(actual.outputs.get(i).shape()).isEqualTo(expected.outputs.get(i).shape());
      assertClose(rank + ", output", actual.outputs.get(i), expected.outputs.get(i), tolerance);
    }
  }

  static void assertClose(String what, INDArray actual, INDArray expected, double tolerance) {
    float[] got = FlatArrays.floats(actual);
    float[] wanted = FlatArrays.floats(expected);
    assertThat(got.length).as(what + "s").isEqualTo(wanted.length);
    for (int i = 0; i < got.length; i++) {
      if (!(Math.abs(got[i] - wanted[i]) <= tolerance * Math.max(1, Math.abs(wanted[i])))) {
        throw new AssertionError("%s %d is %s, not %s".formatted(what, i, got[i], wanted[i]));
      }
    }
  }
}
