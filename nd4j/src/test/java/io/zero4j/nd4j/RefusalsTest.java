package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.util.List;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.deeplearning4j.datasets.iterator.ExistingDataSetIterator;
import org.deeplearning4j.earlystopping.scorecalc.DataSetLossCalculator;
import org.deeplearning4j.nn.api.OptimizationAlgorithm;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.ocnn.OCNNOutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.transferlearning.TransferLearningHelper;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.learning.SgdUpdater;
import org.nd4j.linalg.learning.config.Sgd;

class RefusalsTest {
  private static void assertRefused(ThrowingCallable call, String... words) {
    assertThatThrownBy(call).isInstanceOf(BadInputException.class).hasMessageContainingAll(words);
  }

  private static void assertRefused(
      MultiLayerConfiguration conf, ZeroConfig config, String... words) {
    assertRefused(() -> Zero.spawn(1, rank -> ShardedNetwork.of(conf, config, rank)), words);
  }

  private static MultiLayerConfiguration small(NeuralNetConfiguration.Builder defaults) {
    return Nets.flat(defaults, Nets.dense(4).build(), Nets.output());
  }

  private static DataSetLossCalculator lossOfAnEmptyBatch() {
    return new DataSetLossCalculator(new ExistingDataSetIterator(List.of(new DataSet())), true);
  }

  /** Steps by the direction of the whole tensor's gradient. */
  private static final class LayerWise extends Sgd {
    @Override
    public Sgd clone() {
      return new LayerWise();
    }

    @Override
    public GradientUpdater<Sgd> instantiate(INDArray state, boolean initialize) {
      return new SgdUpdater(this) {
        @Override
        public void applyUpdater(INDArray gradient, int iteration, int epoch) {
          gradient.divi(gradient.norm2Number());
        }
      };
    }
  }

  @Test
  void whatCannotBeShardedIsRefusedByName() {
    ZeroConfig config = Nets.stage(3);
    assertRefused(small(Nets.defaults().dataType(DataType.DOUBLE)), config, "DOUBLE");
    assertRefused(
        small(Nets.defaults()),
        Nets.config(3).set("bf16.enabled", true).set("runtime.kernels", "nd4j").build(),
        "the config",
        "FLOAT");
    assertRefused(
        small(Nets.defaults().optimizationAlgo(OptimizationAlgorithm.LBFGS)), config, "LBFGS");
    assertRefused(
        small(Nets.defaults().updater(new LayerWise())), config, "LayerWise", "cannot be sharded");
    assertRefused(
        Nets.flat(Nets.defaults(), new OCNNOutputLayer.Builder().hiddenLayerSize(3).build()),
        config,
        "OCNNOutputLayer");
  }

  @Test
  void differentNetworksFailAtTheStartWithTheFirstDifference() {
    assertRefused(
        () ->
            Zero.spawn(
                2,
                rank -> {
                  Activation activation = rank.index() == 0 ? Activation.TANH : Activation.RELU;
                  ShardedNetwork.of(
                      small(Nets.defaults().activation(activation)), Nets.stage(1), rank);
                }),
        "different networks",
        "confs[0].layer.activationFn",
        "ActivationReLU");
  }

  @Test
  void aGraphRefusesALayerFrozenAfterWrappingAndAScoreOfNoRows() {
    Zero.spawn(
        1,
        rank -> {
          try (ShardedGraph graph = ShardedGraph.of(Nets.residual(), Nets.stage(1), rank)) {
            assertRefused(() -> graph.score(new DataSet()), "without rows");
            assertRefused(() -> lossOfAnEmptyBatch().calculateScore(graph), "without rows");
            new TransferLearningHelper(graph, "stem");
            assertRefused(() -> graph.fit(Nets.vectors().getFirst()), "TransferLearningHelper");
          }
        });
  }

  @Test
  void aRefusedTransferLearningHelperFreezesNothing() {
    DataSet batch = Nets.vectors().getFirst();
    MultiLayerNetwork plain = Nets.plain(Nets.mlp());
    plain.fit(batch);
    Zero.spawn(
        1,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(1), rank)) {
            assertRefused(() -> new TransferLearningHelper(net, 1), "setLayers");
            net.fit(batch);
            Nets.assertClose(net.params(), plain.params());
          }
        });
  }

  @Test
  void callsThatNeedWholeGradientsAreRefusedAndSoIsUseAfterClose() {
    DataSet batch = Nets.vectors().getFirst();
    Zero.spawn(
        1,
        rank -> {
          ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank);
          net.fit(batch);
          assertRefused(net::gradient, "gradient");
          DataSet rows = Nets.vectors().getFirst();
          net.setLayerMaskArrays(null, Nd4j.ones(rows.numExamples(), 1));
          assertRefused(() -> net.fit(rows), "setLayerMaskArrays", "pass them to fit");
          assertRefused(() -> net.convertDataType(DataType.DOUBLE), "convertDataType");
          assertRefused(() -> net.memoryInfo(1, InputType.feedForward(Nets.IN)), "memoryInfo");
          assertRefused(() -> net.score(new DataSet()), "without rows");
          assertRefused(
              () -> new ObjectOutputStream(OutputStream.nullOutputStream()).writeObject(net),
              "Java serialization");
          assertRefused(net::getOptimizer, "optimizer");
          assertRefused(net::computeGradientAndScore, "computeGradientAndScore");
          assertRefused(net.getLayer(0)::getGradientsViewArray, "layer 0");
          assertRefused(() -> net.getParam("0_V"), "no parameter V");
          assertRefused(() -> net.setParam("0_W", Nd4j.ones(2, 2)), "0_W", "[5, 31]");
          assertThatThrownBy(
                  () -> java.util.concurrent.CompletableFuture.supplyAsync(net::params).join())
              .hasMessageContaining("its rank's thread");
          net.close();
          net.close();
          assertRefused(() -> net.fit(batch), "closed");
          assertRefused(() -> net.output(batch.getFeatures()), "closed");
          assertRefused(() -> net.getLayer(0).getParam("W"), "closed");
          assertRefused(() -> net.setParams(net.params()), "closed");
        });
  }
}
