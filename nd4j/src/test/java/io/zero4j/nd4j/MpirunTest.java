package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.runtime.testing.Mpirun;
import java.io.File;
import java.io.IOException;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.nd4j.autodiff.samediff.SameDiff;

/** The wrappers in processes of Open MPI's launcher. */
class MpirunTest {
  /** One process. With {@code deal}, rank 1 sits out the last step. */
  static final class Program {
    public static void main(String[] arguments) throws IOException {
      try (Rank rank = Zero.join()) {
        try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
          net.fit(Batches.deal(Nets.iterator(Nets.vectors()), rank));
          net.save(new File(arguments[0], "net.zip"));
        }
        SameDiff sd = ShardedSameDiffTest.graph();
        try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(2), rank)) {
          sd.fit(Batches.split(Nets.iterator(Nets.vectors()), rank), 1);
          if (rank.index() == 1) {
            sharded.consolidate().save(new File(arguments[0], rank + ".fb"), false);
          }
        }
      }
    }
  }

  @Test
  void twoProcessesMatchPlainFit(@TempDir File folder) throws Exception {
    Mpirun.of(2, Program.class, folder.toString()).succeeded();
    MultiLayerNetwork plain = UnevenRanksTest.onMerged(Nets.mlp(), Nets.vectors(), 2);
    MultiLayerNetwork saved = MultiLayerNetwork.load(new File(folder, "net.zip"), true);
    assertClose(saved.params(), plain.params());
    assertThat(saved.getIterationCount()).isEqualTo(3);
    SameDiff graph = ShardedSameDiffTest.graph();
    graph.fit(Nets.iterator(Nets.vectors()), 1);
    ShardedSameDiffTest.assertSame(SameDiff.load(new File(folder, "rank 1 of 2.fb"), false), graph);
  }
}
