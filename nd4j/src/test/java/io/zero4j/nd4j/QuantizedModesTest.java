package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.dense;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.junit.jupiter.api.Test;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;

/**
 * Each wrapper under the modes of ZeRO++ that round, on four ranks as two nodes. All train with
 * SGD, whose error is that of the gradients: Adam magnifies the small ones that round to zero.
 */
class QuantizedModesTest {
  private static final String ALL =
      "zero_quantized_weights: true, zero_hpz_partition_size: 2, zero_quantized_gradients: true, zeropp_loco_param: {err_beta: 0.8}";

  /** Trains on a rank, and returns all the weights. */
  private interface Training extends BiFunction<ZeroConfig, Rank, INDArray> {
    default INDArray under(String keys) {
      AtomicReference<INDArray> weights = new AtomicReference<>();
      Zero.spawn(4, rank -> weights.set(apply(ComponentsTest.config(keys), rank)));
      return weights.get();
    }
  }

  private static void assertGoesMuchTheSameWay(INDArray start, Training training) {
    INDArray exact = training.under("");
    for (String keys :
        List.of("zero_quantized_weights: true", "zero_quantized_gradients: true", ALL)) {
      assertThat(training.under(keys).distance2(exact))
          .as(keys)
          .isPositive()
          .isLessThan(0.3 * exact.distance2(start));
    }
  }

  private static MultiLayerConfiguration layers(double rate) {
    return Nets.flat(
        Nets.defaults().updater(new Sgd(rate)),
        dense(31).build(),
        dense(17).build(),
        dense(13).build(),
        Nets.output());
  }

  private static ComputationGraphConfiguration residual() {
    return Nets.residual(Nets.defaults().updater(new Sgd(0.1)));
  }

  private static Training network(double rate) {
    return (config, rank) -> {
      try (ShardedNetwork net = ShardedNetwork.of(layers(rate), config, rank)) {
        net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
        return net.consolidate().params();
      }
    };
  }

  private static INDArray weightsOf(SameDiff sd) {
    return Nd4j.toFlattened(
        ShardedSameDiffTest.VARIABLES.stream().map(sd::getArrForVarName).toList());
  }

  @Test
  void aNetwork() {
    assertGoesMuchTheSameWay(Nets.plain(layers(0.1)).params(), network(0.1));
  }

  @Test
  void aGraph() {
    assertGoesMuchTheSameWay(
        Nets.plain(residual()).params(),
        (config, rank) -> {
          try (ShardedGraph graph = ShardedGraph.of(residual(), config, rank)) {
            graph.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            return graph.consolidate().params();
          }
        });
  }

  @Test
  void aSameDiffModel() {
    assertGoesMuchTheSameWay(
        weightsOf(ShardedSameDiffTest.graph(new Sgd(0.1))),
        (config, rank) -> {
          SameDiff sd = ShardedSameDiffTest.graph(new Sgd(0.1));
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, config, rank)) {
            sd.fit(Batches.split(Nets.iterator(Nets.vectors()), rank), 1);
            return weightsOf(sharded.consolidate());
          }
        });
  }

  @Test
  void aHandWrittenLoop() {
    assertGoesMuchTheSameWay(
        Nd4j.toFlattened(ZeroOptimizerTest.weights(0).values()),
        (config, rank) -> {
          Map<String, INDArray> weights = ZeroOptimizerTest.weights(0);
          try (ZeroOptimizer optimizer = ZeroOptimizer.wrap(new Sgd(0.01), weights, config, rank)) {
            ZeroOptimizerTest.train(optimizer, weights, Nets.vectors(), rank);
            return Nd4j.toFlattened(weights.keySet().stream().map(optimizer::get).toList());
          }
        });
  }

  @Test
  void roundedWeightsNeverReachTheMasters() {
    assertThat(network(0).under(ALL).toFloatVector())
        .isEqualTo(Nets.plain(layers(0)).params().toFloatVector());
  }
}
