package io.zero4j.nd4j;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.Adam;

/** The wrappers with offload, and under each exact mode of ZeRO++ on four ranks as two nodes. */
class ComponentsTest {
  static ZeroConfig config(String keys) {
    return ZeroConfig.parse(
        "runtime: {ranks_per_node: 2}, zero_optimization: {stage: 3, stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0, "
            + keys
            + "}");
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

  private static void assertOtherWrappersMatch(ZeroConfig config, int ranks) {
    MatchesPlainFitTest.assertMatches(Nets.residual(), Nets.vectors(), config, ranks);
    Map<String, INDArray> expected = ZeroOptimizerTest.plain(new Adam(0.01), Nets.vectors());
    SameDiff plain = ShardedSameDiffTest.graph();
    plain.fit(Nets.iterator(Nets.vectors()), 1);
    Zero.spawn(
        ranks,
        rank -> {
          Map<String, INDArray> weights = ZeroOptimizerTest.weights(0);
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(new Adam(0.01), weights, config, rank)) {
            ZeroOptimizerTest.train(optimizer, weights, Nets.vectors(), rank);
            expected.forEach((name, values) -> Nets.assertClose(optimizer.get(name), values));
          }
          SameDiff sd = ShardedSameDiffTest.graph();
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, config, rank)) {
            sd.fit(Batches.split(Nets.iterator(Nets.vectors()), rank), 1);
            ShardedSameDiffTest.assertSame(sharded.consolidate(), plain);
          }
        });
  }

  @Test
  void theOtherWrappersMatchUnderHierarchicalPartitions() {
    assertOtherWrappersMatch(config("zero_hpz_partition_size: 2"), 4);
  }

  @ParameterizedTest
  @CsvSource({"cpu, 2, 2", "cpu, 3, 1", "nvme, 3, 1", "nvme, 3, 3"})
  void offloadMatchesPlainTraining(String device, int stage, int ranks, @TempDir Path swap) {
    ZeroConfig.Builder config = Nets.config(stage);
    String offload = "zero_optimization.offload_";
    config.set(offload + "optimizer", Map.of("device", device, "nvme_path", swap.toString()));
    if (stage == 3) {
      config.set(
          offload + "param",
          Map.of("device", device, "nvme_path", swap.toString(), "max_in_cpu", 0));
    }
    MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), config.build(), ranks);
    if (ranks > 1) {
      assertOtherWrappersMatch(config.build(), ranks);
    }
  }
}
