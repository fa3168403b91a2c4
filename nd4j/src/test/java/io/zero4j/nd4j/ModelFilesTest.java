package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.RunFailedException;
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
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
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

  private File earlierFile(String name) throws IOException {
    return Files.writeString(folder.toPath().resolve(name), "earlier").toFile();
  }

  private static ShardedNetwork fitted(int stage, Rank rank) {
    ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank);
    net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
    return net;
  }

  private static void assertHoldsTheFittedNetwork(File file) throws IOException {
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(Nets.iterator(Nets.vectors()));
    MultiLayerNetwork saved = MultiLayerNetwork.load(file, true);
    assertClose(saved.params(), plain.params());
    assertClose(saved.updaterState(), plain.updaterState());
  }

  @ParameterizedTest
  @CsvSource({"3, 0, close", "3, 0, consolidate", "3, 0, nothing", "3, 2, close", "1, 0, close"})
  void oneRankWritesAloneWhateverFollows(int stage, int writer, String next) throws IOException {
    File file = earlierFile("net.zip");
    Zero.spawn(
        3,
        rank -> {
          ShardedNetwork net = fitted(stage, rank);
          if (rank.index() == writer) {
            ModelSerializer.writeModel(net, file, true);
          }
          if (next.equals("consolidate")) {
            net.consolidate();
          }
          if (!next.equals("nothing")) {
            net.close();
          }
        });
    assertHoldsTheFittedNetwork(file);
  }

  @Test
  void oneRankEvaluatesAndWritesOneModelWhileTheOthersCloseAnother() throws IOException {
    File file = earlierFile("net.zip");
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = fitted(3, rank);
              ShardedGraph _ = ShardedGraph.of(Nets.residual(), Nets.stage(3), rank)) {
            if (rank.index() == 0) {
              net.evaluate(Nets.iterator(Nets.vectors()));
              net.save(file);
            }
          }
        });
    assertHoldsTheFittedNetwork(file);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void aClosedNetworkIsWrittenByAnyRankAndAfterTheJob(int stage) throws IOException {
    File inJob = earlierFile("in.zip");
    File afterJob = earlierFile("after.zip");
    ShardedNetwork[] nets = new ShardedNetwork[2];
    Zero.spawn(
        2,
        rank -> {
          nets[rank.index()] = fitted(stage, rank);
          nets[rank.index()].close();
          if (rank.index() == 0) {
            ModelSerializer.writeModel(nets[0], inJob, true);
          }
        });
    ModelSerializer.writeModel(nets[1], afterJob, true);
    assertHoldsTheFittedNetwork(inJob);
    assertHoldsTheFittedNetwork(afterJob);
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
  void aSaveLosesNoFileAndTheSerializerKeepsTheWeights() {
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
            assertThat(file).hasContent("earlier");
            File beside = earlierFile("net.zip.partial");
            net.save(file, false);
            assertThat(beside).hasContent("earlier");
            ModelSerializer.writeModel(net, file, true);
            assertClose(MultiLayerNetwork.load(file, true).params(), net.params());
          }
        });
  }

  @ParameterizedTest
  @ValueSource(floats = {Float.NaN, Float.NEGATIVE_INFINITY})
  void weightsThatAreNotFiniteReplaceNoFile(float broken) throws IOException {
    File file = earlierFile("net.zip");
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    2,
                    rank -> {
                      try (ShardedNetwork net =
                          ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
                        net.setParams(net.params().dup().putScalar(net.numParams() - 1, broken));
                        net.save(file);
                      }
                    }))
        .hasMessageContainingAll("net.zip is not written", "not finite");
    assertThat(file).hasContent("earlier");
  }

  @ParameterizedTest
  @ValueSource(strings = {"not finite", "rank 1 is lost"})
  void theSerializerKeepsWhatItWroteWhereThePresentModelIsLost(String loss) throws IOException {
    File file = earlierFile("net.zip");
    Zero.Body job =
        rank -> {
          try (ShardedNetwork net = fitted(3, rank)) {
            if (rank.index() == 0) {
              ModelSerializer.writeModel(net, file, true);
            }
            net.setParams(Nd4j.valueArrayOf(new long[] {net.numParams()}, Float.NaN));
            if (rank.index() == 0) {
              ModelSerializer.writeModel(net, file, true);
            } else if (loss.contains("rank")) {
              rank.abort(new IllegalStateException(loss));
            }
          } catch (RunFailedException atClose) {
            assertThat(atClose).hasMessageContaining(loss);
          }
        };
    assertThat(Warnings.of(() -> Zero.spawn(2, job)))
        .singleElement()
        .asString()
        .contains("NOT the present one", loss);
    assertHoldsTheFittedNetwork(file);
  }

  @Test
  void anotherRankCannotSaveAlone() {
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    2,
                    rank -> {
                      try (ShardedNetwork net =
                          ShardedNetwork.of(Nets.mlp(), Nets.stage(1), rank)) {
                        if (rank.index() == 1) {
                          net.save(new File(folder, "net.zip"), false);
                        }
                        net.fit(Nets.vectors().getFirst());
                      }
                    }))
        .hasMessageContainingAll("out of step", "rank 1 saves the model");
  }
}
