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
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.learning.config.NoOp;

/** DL4J's own ways to save, which empty their file before they ask the model for anything. */
class ModelFilesTest {
  @TempDir File folder;

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void rankZeroAloneSavesWhileTheOthersTrainOrClose(int stage) throws IOException {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    File file = new File(folder, "net.zip");
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank)) {
            if (rank.index() == 0) {
              net.setListeners(
                  new CheckpointListener.Builder(folder)
                      .keepLast(1)
                      .saveEveryNIterations(3)
                      .build());
            }
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank), 2);
            if (rank.index() == 0) {
              ModelSerializer.writeModel(net, file, true);
            }
          }
        });
    for (MultiLayerNetwork saved :
        new MultiLayerNetwork[] {
          MultiLayerNetwork.load(file, true), CheckpointListener.loadLastCheckpointMLN(folder)
        }) {
      assertClose(saved.params(), plain.params());
      assertClose(saved.updaterState(), plain.updaterState());
    }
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
        .hasMessageContaining("rank 1 saves the model, which rank 0 must do too");
  }
}
