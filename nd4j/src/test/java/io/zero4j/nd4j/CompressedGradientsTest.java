package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.dense;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.util.concurrent.atomic.AtomicReference;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.Sgd;

/** A wrapped network, whose matrices are packed and column-major, under gradient compression. */
class CompressedGradientsTest {
  private static MultiLayerConfiguration layers() {
    return Nets.flat(
        Nets.defaults().updater(new Sgd(0.1)), dense(31).build(), dense(37).build(), Nets.output());
  }

  private static INDArray trained(String compression) {
    ZeroConfig config =
        ZeroConfig.parse(
            "zero_optimization: {stage: 2, mics_shard_size: 2}, gradient_compression: {"
                + compression
                + "}");
    AtomicReference<INDArray> weights = new AtomicReference<>();
    Zero.spawn(
        4,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(layers(), config, rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            weights.set(net.consolidate().params());
          }
        });
    return weights.get();
  }

  @Test
  void allOfTopKIsExactAndPowerSgdGoesMuchTheSameWay() {
    INDArray exact = trained("type: \"none\"");
    double moved = exact.distance2(Nets.plain(layers()).params());
    assertThat(trained("type: \"topk\", density: 1, start_step: 1").distance2(exact))
        .isLessThan(1e-4 * moved);
    assertThat(trained("type: \"powersgd\", rank: 2, start_step: 1").distance2(exact))
        .isBetween(1e-4 * moved, 0.5 * moved);
  }
}
