package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.dense;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.util.concurrent.atomic.AtomicReference;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.Sgd;

/** A wrapped network under each mode of ZeRO++, on four ranks as two nodes. */
class ZeroPlusTest {
  private static final String ALL =
      "zero_quantized_weights: true, zero_hpz_partition_size: 2, zero_quantized_gradients: true, zeropp_loco_param: {err_beta: 0.8}";

  private static ZeroConfig config(String keys) {
    return ZeroConfig.parse(
        "runtime: {ranks_per_node: 2}, zero_optimization: {stage: 3, stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0, "
            + keys
            + "}");
  }

  private static MultiLayerConfiguration network(double rate) {
    return Nets.flat(
        Nets.defaults().updater(new Sgd(rate)),
        dense(31).build(),
        dense(17).build(),
        dense(13).build(),
        Nets.output());
  }

  private static INDArray trained(MultiLayerConfiguration conf, String keys) {
    AtomicReference<INDArray> weights = new AtomicReference<>();
    Zero.spawn(
        4,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, config(keys), rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            weights.set(net.consolidate().params());
          }
        });
    return weights.get();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "zero_hpz_partition_size: 2",
        "mics_shard_size: 2",
        "mics_hierarchical_params_gather: true"
      })
  void exactModesMatchPlainTraining(String keys) {
    MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), config(keys), 4);
  }

  @ParameterizedTest
  @ValueSource(strings = {"zero_quantized_weights: true", "zero_quantized_gradients: true", ALL})
  void quantizedModesGoMuchTheSameWay(String keys) {
    INDArray exact = trained(network(0.1), "");
    double moved = exact.distance2(Nets.plain(network(0.1)).params());
    assertThat(trained(network(0.1), keys).distance2(exact)).isPositive().isLessThan(0.3 * moved);
  }

  @Test
  void roundedWeightsNeverReachTheMasters() {
    assertThat(trained(network(0), ALL).toFloatVector())
        .isEqualTo(Nets.plain(network(0)).params().toFloatVector());
  }
}
