package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Zero;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.dataset.DataSet;

class LeakTest {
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
