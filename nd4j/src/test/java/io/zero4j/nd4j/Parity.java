package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import java.util.List;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;

/**
 * What plain {@code fit} makes of a deep network, to hold a lowered one to. A ReLU near zero may
 * fall either way there, so the weights' changes are compared as a whole.
 */
record Parity(
    ComputationGraphConfiguration conf,
    List<DataSet> batches,
    INDArray start,
    INDArray end,
    double score) {
  static Parity of(ComputationGraphConfiguration conf, List<DataSet> batches) {
    ComputationGraph plain = Nets.plain(conf);
    INDArray start = plain.params().dup();
    plain.fit(Nets.iterator(batches));
    return new Parity(conf, batches, start, plain.params(), plain.score());
  }

  /** DL4J's own conversion takes its seed from the clock, and drops truncated BPTT. */
  static ComputationGraphConfiguration asGraph(MultiLayerConfiguration stack) {
    ComputationGraphConfiguration graph = Nets.plain(stack).toComputationGraph().getConfiguration();
    graph.getDefaultConfiguration().setSeed(1);
    graph.setBackpropType(stack.getBackpropType());
    graph.setTbpttFwdLength(stack.getTbpttFwdLength());
    graph.setTbpttBackLength(stack.getTbpttBackLength());
    for (GraphVertex vertex : graph.getVertices().values()) {
      ((LayerVertex) vertex).getLayerConf().setSeed(1);
    }
    return graph;
  }

  /** Returns the distance from plain's weights, over the distance that those have moved. */
  double assertMatches(Rank rank, double tolerance) {
    try (ShardedGraph net = ShardedGraph.of(conf, Lowered.config(3).build(), rank)) {
      net.fit(Batches.split(Nets.iterator(batches), rank));
      assertThat(net.score()).as("the score").isCloseTo(score, withinPercentage(10 * tolerance));
      double distance = net.params().distance2(end) / start.distance2(end);
      assertThat(distance).as("the weights' distance on " + rank).isLessThan(tolerance);
      return distance;
    }
  }

  /**
   * For {@code bin/gpu-check}: checks the named models of the zoo at their full widths, or {@code
   * cnn} and {@code lstm}, as one rank of a job on GPUs.
   */
  public static void main(String[] names) {
    try (Rank rank = Zero.join()) {
      assertThat(rank.gpu()).as("the GPU").isPresent();
      for (String name : names) {
        double distance =
            switch (name) {
              case "cnn" ->
                  of(LoweredImagesTest.residualBlock(), Nets.images()).assertMatches(rank, 1e-4);
              case "lstm" -> of(asGraph(Nets.lstm()), Nets.sequences()).assertMatches(rank, 1e-4);
              default -> ZooModels.parity(name, 1, _ -> {}).assertMatches(rank, 5e-2);
            };
        System.out.printf("%s: %.1e from plain DL4J%n", name, distance);
      }
    }
  }
}
