package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.listeners.CheckpointListener;
import org.deeplearning4j.util.ModelSerializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.learning.config.NoOp;

/** DL4J's own ways to save, which empty their file before they ask the model for anything. */
class ModelFilesTest {
  @TempDir File folder;

  /** The last save comes after the last batch, when the others have no call left but close. */
  @ParameterizedTest
  @CsvSource({"1, true", "3, false"})
  void aListenerOfOneRankSaves(int stage, boolean byEpoch) throws IOException {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()));
    CheckpointListener.Builder saves = new CheckpointListener.Builder(folder).keepLast(1);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank)) {
            if (rank.index() == 0) {
              net.setListeners(
                  (byEpoch ? saves.saveEveryEpoch() : saves.saveEveryNIterations(2)).build());
            }
            DataSetIterator own = Batches.split(Nets.iterator(Nets.vectors()), rank);
            if (byEpoch) {
              net.fit(own);
            } else {
              own.forEachRemaining(net::fit);
            }
          }
        });
    MultiLayerNetwork saved = CheckpointListener.loadLastCheckpointMLN(folder);
    assertClose(saved.params(), plain.params());
    assertClose(saved.updaterState(), plain.updaterState());
  }

  @Test
  void aLoneSaveAfterTheOthersHaveClosedNamesTheCureAndLeavesTheFile() throws IOException {
    File file = Files.writeString(folder.toPath().resolve("net.zip"), "earlier").toFile();
    Zero.Body body =
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            if (rank.index() == 0) {
              net.save(file);
            }
          }
        };
    assertThatThrownBy(() -> Zero.spawn(2, body))
        .hasMessageContainingAll("save", "needs all ranks", "every rank must make the same calls");
    assertThat(file).hasContent("earlier");
  }

  @Test
  void everyRankSavesAGraph() {
    ComputationGraph plain = Nets.plain(Nets.residual());
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        2,
        rank -> {
          File own = new File(folder, rank.index() + ".zip");
          File common = new File(folder, "graph.zip");
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(3), rank)) {
            graph.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            ModelSerializer.writeModel(graph, own, true);
            graph.save(common);
            assertThatThrownBy(() -> graph.getUpdater().setStateViewArray(plain.updaterState()))
                .hasMessageContaining("setting the updater's state");
            for (File file : new File[] {own, common}) {
              assertClose(ComputationGraph.load(file, true).updaterState(), plain.updaterState());
            }
          }
        });
  }

  @Test
  void aSaveThatIsRefusedOrFailsLeavesTheFileAndTheSerializerKeepsTheWeights() {
    MultiLayerConfiguration conf = Nets.flat(Nets.defaults().updater(new NoOp()), Nets.output());
    ZeroConfig config = Nets.config(2).optimizer("Adam", 0.1).build();
    File file = new File(folder, "net.zip");
    Zero.spawn(
        1,
        rank -> {
          Files.writeString(file.toPath(), "earlier");
          try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
            net.fit(Nets.vectors().getFirst());
            assertThatThrownBy(() -> net.save(file)).hasMessageContaining("config's optimizer");
            Files.createDirectory(new File(folder, "net.zip.partial").toPath());
            assertThatThrownBy(() -> net.save(file, false)).isInstanceOf(IOException.class);
            assertThat(file).hasContent("earlier");
            ModelSerializer.writeModel(net, file, true);
            assertClose(MultiLayerNetwork.load(file, true).params(), net.params());
          }
        });
  }

  @Test
  void anotherRankCannotSaveAlone() {
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    2,
                    rank -> {
                      try (ShardedNetwork net =
                          ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
                        if (rank.index() == 1) {
                          net.save(new File(folder, "net.zip"));
                        }
                        net.fit(Nets.vectors().getFirst());
                      }
                    }))
        .hasMessageContainingAll("out of step", "rank 1 saves the model");
  }
}
