package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.Nadam;

class EngineFeaturesTest {
  @Test
  void offloadToTheHostAndToDisk(@TempDir Path disk) {
    ZeroConfig host =
        Nets.config(2).set("zero_optimization.offload_optimizer.device", "cpu").build();
    MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), host, 2);
    ZeroConfig.Builder nvme = Nets.config(3);
    for (String what : List.of("offload_optimizer", "offload_param")) {
      nvme.set("zero_optimization." + what, Map.of("device", "nvme", "nvme_path", disk.toString()));
    }
    MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), nvme.build(), 1);
    MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), nvme.build(), 3);
  }

  @Test
  void hierarchicalPartitions() {
    ZeroConfig config = Nets.config(3).set("zero_optimization.zero_hpz_partition_size", 2).build();
    MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), config, 4);
  }

  @Test
  void aCheckpointResumesOnOtherRanksAtAnotherStage(@TempDir Path folder) {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            net.saveCheckpoint(folder.resolve("saved"));
          }
        });
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(1), rank)) {
            net.loadCheckpoint(folder.resolve("saved"));
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertClose(net.params(), plain.params());
            assertThat(net.getEpochCount()).isEqualTo(2);
          }
        });
    MultiLayerConfiguration other = Nets.mlp();
    ((BaseLayer) other.getConf(0).getLayer()).setIUpdater(new Nadam());
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(other, Nets.stage(1), rank)) {
            assertThatThrownBy(() -> net.loadCheckpoint(folder.resolve("saved")))
                .hasMessageContaining("the updater of 0_W is Adam, not Nadam");
          }
        });
  }

  private record Usage(long nativeBytes, long threads, long files) {
    static Usage now() throws IOException {
      long resident =
          4096 * Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ", -1)[1]);
      try (Stream<Path> files = Files.list(Path.of("/proc/self/fd"))) {
        return new Usage(
            resident - Runtime.getRuntime().totalMemory(),
            ManagementFactory.getThreadMXBean().getThreadCount(),
            files.count());
      }
    }

    /** A leak of one copy of the weights each time would pass the bound on memory. */
    void assertFlat() throws IOException {
      Usage later = now();
      assertThat(later.nativeBytes - nativeBytes).isLessThan(100L << 20);
      assertThat(later.threads).isLessThanOrEqualTo(threads + 2);
      assertThat(later.files).isLessThanOrEqualTo(files + 2);
    }
  }

  @Test
  void manyEpochsAndManyEnginesLeakNothing() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults(), Nets.dense(1250).build(), Nets.dense(1250).build(), Nets.output());
    List<DataSet> data = Nets.vectors().subList(0, 1);
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(3), rank)) {
            net.fit(Nets.iterator(data), 3);
            Usage warm = Usage.now();
            net.fit(Nets.iterator(data), 50);
            warm.assertFlat();
          }
          Usage before = Usage.now();
          for (int engine = 0; engine < 20; engine++) {
            try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(1 + engine % 3), rank)) {
              net.fit(data.getFirst());
            }
          }
          before.assertFlat();
        });
  }
}
