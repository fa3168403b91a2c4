package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import java.io.File;
import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.gradient.DefaultGradient;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.transferlearning.TransferLearningHelper;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.deeplearning4j.optimize.listeners.ScoreIterationListener;
import org.deeplearning4j.util.ModelSerializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;

/** A lowered model holds DL4J's own layers until a call needs their weights. */
class StandInsTest {
  private static final ZeroConfig LOWERED = Lowered.config(3).build();
  private static final DataSet BATCH = Nets.vectors().getFirst();
  private static final INDArray ROWS = BATCH.getFeatures();

  @TempDir File folder;

  private static MultiLayerConfiguration normalized() {
    return Nets.flat(
        Nets.defaults(), Nets.dense(4).build(), new BatchNormalization(), Nets.output());
  }

  /** Asking the model for them would install the stand-ins. */
  private static List<String> heldLayers(Model model) throws ReflectiveOperationException {
    Field layers =
        (model instanceof ComputationGraph ? ComputationGraph.class : MultiLayerNetwork.class)
            .getDeclaredField("layers");
    layers.setAccessible(true);
    return Arrays.stream((Layer[]) layers.get(model))
        .map(layer -> layer.getClass().getName())
        .toList();
  }

  @Test
  void aNetworkTrainsPredictsAndIsSavedWithoutAny() {
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(normalized(), LOWERED, rank)) {
            net.setListeners(new ScoreIterationListener(100));
            net.setLearningRate(0, 1e-3);
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            net.output(ROWS);
            net.score(BATCH);
            net.evaluate(Nets.iterator(Nets.vectors()));
            net.setParams(net.params());
            net.save(new File(folder, "net.zip"));
            ModelSerializer.writeModel(net, new File(folder, rank.index() + ".zip"), true);
            assertThat(heldLayers(net)).isEqualTo(heldLayers(net.clone()));
            net.feedForward(ROWS);
            assertThat(heldLayers(net)).doesNotContainAnyElementsOf(heldLayers(net.clone()));
          }
        });
  }

  @Test
  void soDoesAGraph() {
    Zero.spawn(
        2,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), LOWERED, rank)) {
            graph.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            graph.output(ROWS);
            graph.score(BATCH);
            graph.evaluate(Nets.iterator(Nets.vectors()));
            graph.save(new File(folder, "graph.zip"));
            assertThat(heldLayers(graph)).isEqualTo(heldLayers(graph.clone()));
          }
        });
  }

  @Test
  void batchNormStillSpansTheRanksWhenNd4jTakesOver() {
    MultiLayerNetwork plain = Nets.plain(normalized());
    plain.fit(Nets.iterator(Nets.vectors()), 2);
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(normalized(), Nets.stage(2), rank)) {
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertThat(heldLayers(net)).isEqualTo(heldLayers(plain));
            if (rank.index() == 0) {
              net.setListeners(
                  new BaseTrainingListener() {
                    @Override
                    public void onBackwardPass(Model model) {}
                  });
            }
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertThat(heldLayers(net)).doesNotContainAnyElementsOf(heldLayers(plain));
            Lowered.assertClose("weight", net.params(), plain.params(), 1e-4);
          }
        });
  }

  @Test
  void recurrentStateOutlastsTheirComing() {
    INDArray steps = Nets.sequences().getFirst().getFeatures();
    MultiLayerNetwork plain = Nets.plain(Nets.lstm());
    plain.rnnTimeStep(steps);
    INDArray expected = plain.rnnTimeStep(steps);
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.lstm(), LOWERED, rank)) {
            net.rnnTimeStep(steps);
            assertThat(heldLayers(net)).isEqualTo(heldLayers(plain));
            net.paramTable();
            assertClose(net.rnnTimeStep(steps), expected);
          }
        });
  }

  /**
   * At stage 3 the layers take turns in memory, so one without a stand-in sees another's weights.
   */
  private static <M extends Model> void assertEachAsFirstCall(
      Function<Rank, M> wrapped, M plain, List<Function<M, INDArray>> calls) {
    for (Function<M, INDArray> call : calls) {
      INDArray before = plain.params().dup();
      INDArray expected = call.apply(plain).dup();
      plain.setParams(before);
      Zero.spawn(2, rank -> assertClose(call.apply(wrapped.apply(rank)), expected));
    }
  }

  private static INDArray afterSetting(Model model, String key) {
    model.setParam(key, Nd4j.ones(Nets.CLASSES));
    return model.params();
  }

  @Test
  void everyWayToANetworksWeightsFindsThem() {
    assertEachAsFirstCall(
        rank -> ShardedNetwork.of(Nets.mlp(), LOWERED, rank),
        Nets.plain(Nets.mlp()),
        List.of(
            net -> net.getLayer(0).params(),
            net -> net.getLayer("layer0").params(),
            net -> net.getLayers()[0].params(),
            net -> net.getOutputLayer().params(),
            net -> net.getParam("0_W"),
            net -> net.paramTable().get("0_W"),
            net -> afterSetting(net, "4_b"),
            net -> Nd4j.scalar(net.calcRegularizationScore(true)),
            net -> net.activateSelectedLayers(0, 1, ROWS),
            net -> net.feedForward(ROWS).getLast(),
            net -> net.output(ROWS, true),
            net -> Nd4j.scalar(net.score(BATCH, true)),
            net -> net.scoreExamples(BATCH, false)));
  }

  @Test
  void everyWayToAGraphsWeightsFindsThem() {
    ComputationGraphConfiguration conf = Nets.residual();
    assertEachAsFirstCall(
        rank -> ShardedGraph.of(conf, LOWERED, rank),
        Nets.plain(conf),
        List.of(
            graph -> graph.getLayer(0).params(),
            graph -> graph.getLayer("stem").params(),
            graph -> graph.getLayers()[0].params(),
            graph -> graph.getVertex("stem").paramTable(false).get("W"),
            graph -> graph.getVertices()[1].paramTable(false).get("W"),
            graph -> graph.getParam("stem_W"),
            graph -> graph.paramTable().get("stem_W"),
            graph -> afterSetting(graph, "out_b"),
            graph -> Nd4j.scalar(graph.calcRegularizationScore(true)),
            graph -> graph.feedForward(ROWS, false).get("out"),
            graph -> graph.output(true, ROWS)[0],
            graph -> Nd4j.scalar(graph.score(BATCH, true)),
            graph -> graph.scoreExamples(BATCH, false)));
  }

  @Test
  void whatTheyRefuseIsRefusedWithoutThem() {
    Consumer<Runnable> refused =
        call -> assertThatThrownBy(call::run).isInstanceOf(BadInputException.class);
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), LOWERED, rank);
              ShardedGraph graph = ShardedGraph.of(Nets.residual(), LOWERED, rank)) {
            for (Model model : List.of(net, graph)) {
              refused.accept(() -> model.setBackpropGradientsViewArray(model.params()));
              refused.accept(() -> model.update(new DefaultGradient(model.params())));
            }
            refused.accept(() -> net.backpropGradient(ROWS, LayerWorkspaceMgr.noWorkspaces()));
            refused.accept(() -> graph.backpropGradient(ROWS));
            refused.accept(() -> graph.pretrainLayer("stem", Nets.iterator(Nets.vectors())));
            new TransferLearningHelper(graph, "stem");
            refused.accept(() -> graph.fit(BATCH));
          }
        });
  }
}
