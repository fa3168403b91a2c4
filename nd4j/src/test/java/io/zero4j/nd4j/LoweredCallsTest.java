package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Zero;
import io.zero4j.nd4j.lower.Lowerings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.deeplearning4j.earlystopping.EarlyStoppingConfiguration;
import org.deeplearning4j.earlystopping.scorecalc.DataSetLossCalculator;
import org.deeplearning4j.earlystopping.termination.MaxEpochsTerminationCondition;
import org.deeplearning4j.earlystopping.trainer.EarlyStoppingTrainer;
import org.deeplearning4j.exception.DL4JInvalidInputException;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.dropout.GaussianNoise;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.DepthwiseConvolution2D;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.misc.ElementWiseMultiplicationLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.impl.LossL1;

/**
 * A lowered model is still the user's: its calls, its files and its refusals. One rank is on a GPU
 * if there is one.
 */
class LoweredCallsTest {
  @TempDir Path folder;

  private static MultiLayerConfiguration small() {
    return Nets.flat(Nets.defaults().l2(1e-2), Nets.dense(8).build(), Nets.output());
  }

  private static MultiLayerNetwork plainAfter(List<DataSet> batches) {
    MultiLayerNetwork plain = Nets.plain(small());
    plain.fit(Nets.iterator(batches));
    return plain;
  }

  @Test
  void accumulationOverUnevenRanksEndsWithAShortStep() {
    List<DataSet> all = Nets.vectors();
    MultiLayerNetwork plain =
        plainAfter(List.of(DataSet.merge(all.subList(0, 3)), DataSet.merge(all.subList(3, 5))));
    Zero.spawn(
        3,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(small(), Lowered.config(2).accumulationSteps(3).build(), rank)) {
            net.fit(Batches.split(Nets.iterator(all), rank));
            assertThat(net.getIterationCount()).isEqualTo(2);
            assertThat(net.score()).isCloseTo(plain.score(), within(1e-5));
            if (rank.index() == 1) {
              assertClose(
                  net.output(all.getFirst().getFeatures()),
                  plain.output(all.getFirst().getFeatures()));
            }
            assertClose(net.params(), plain.params());
          }
        });
  }

  @Test
  void aCheckpointOfNd4jsKernelsGoesOnWithOursUnderOffload() throws IOException {
    List<DataSet> all = Nets.vectors();
    File file = folder.resolve("net.zip").toFile();
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(
                  small(), Nets.config(1).set("runtime.kernels", "nd4j").build(), rank)) {
            assertThat(net.kernels()).isEqualTo("nd4j");
            net.fit(Batches.split(Nets.iterator(all.subList(0, 2)), rank));
            net.saveCheckpoint(folder.resolve("checkpoint"));
          }
        });
    MultiLayerNetwork plain = plainAfter(all);
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(
                  small(),
                  Lowered.config(3)
                      .set("zero_optimization.offload_optimizer.device", "cpu")
                      .build(),
                  rank)) {
            net.loadCheckpoint(folder.resolve("checkpoint"));
            all.subList(2, 5).forEach(net::fit);
            assertThat(net.<Evaluation>evaluate(Nets.iterator(all)).stats())
                .isEqualTo(plain.<Evaluation>evaluate(Nets.iterator(all)).stats());
            net.save(file);
          }
        });
    MultiLayerNetwork saved = MultiLayerNetwork.load(file, true);
    assertClose(saved.params(), plain.params());
    assertClose(saved.updaterState(), plain.updaterState());
  }

  @Test
  void replayedStepsTakeShortBatchesAndEditedWeights() {
    DataSet full = Nets.vectors().getFirst();
    Consumer<MultiLayerNetwork> train =
        net -> {
          for (int epoch = 0; epoch < 3; epoch++) {
            net.fit(Nets.iterator(List.of(full, full, full, Nets.vectors().getLast())));
            net.output(full.getFeatures());
            net.getLayer(0).getParam("W").muli(0.9);
          }
        };
    MultiLayerNetwork plain = Nets.plain(small());
    train.accept(plain);
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(
                  small(), Lowered.config(0).set("runtime.graphs", true).build(), rank)) {
            train.accept(net);
            assertClose(net.params(), plain.params());
            assertClose(
                net.feedForward(full.getFeatures()).get(1),
                plain.feedForward(full.getFeatures()).get(1));
          }
        });
  }

  private static MultiLayerNetwork bestOfThreeEpochs(MultiLayerNetwork net, DataSetIterator data) {
    EarlyStoppingConfiguration<MultiLayerNetwork> stopping =
        new EarlyStoppingConfiguration.Builder<MultiLayerNetwork>()
            .epochTerminationConditions(new MaxEpochsTerminationCondition(3))
            .scoreCalculator(new DataSetLossCalculator(Nets.iterator(Nets.vectors()), true))
            .build();
    return new EarlyStoppingTrainer(stopping, net, data).fit().getBestModel();
  }

  @Test
  void earlyStoppingKeepsItsBestModelInMemory() {
    MultiLayerNetwork plain = bestOfThreeEpochs(Nets.plain(small()), Nets.iterator(Nets.vectors()));
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(small(), Lowered.config(3).build(), rank)) {
            MultiLayerNetwork best =
                bestOfThreeEpochs(net, Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertClose(best.params(), plain.params());
            assertClose(best.updaterState(), plain.updaterState());
          }
        });
  }

  @Test
  void aDepthwiseLayersMomentsComeBackAsTheyWent() {
    MultiLayerNetwork plain =
        Nets.plain(
            Nets.stack(
                Nets.defaults().biasUpdater(new Nesterovs()),
                InputType.convolutional(6, 6, 2),
                new DepthwiseConvolution2D.Builder(3, 3).depthMultiplier(2).build(),
                Nets.output()));
    plain.fit(Nets.images().getFirst());
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(plain, Lowered.config(0).build(), rank)) {
            assertThat(net.updaterState()).isEqualTo(plain.updaterState());
          }
        });
  }

  @Test
  void closingWritesTheTraceThatWasAskedFor() throws IOException {
    Path file = Path.of("trace.json");
    try {
      Zero.spawn(
          2,
          rank ->
              ShardedNetwork.of(small(), Lowered.config(1).set("runtime.trace", true).build(), rank)
                  .fit(Batches.split(Nets.iterator(Nets.vectors()), rank)));
      assertThat(file).content().contains("\"Gemm\"", "rank 0", "rank 1");
    } finally {
      Files.deleteIfExists(file);
    }
  }

  @Test
  void aTraceReplacesNoFile() throws IOException {
    Path theirs = Files.writeString(Path.of("trace.json"), "mine");
    Path ours = Path.of("trace.json-2");
    try {
      Zero.spawn(
          1,
          rank ->
              ShardedNetwork.of(small(), Lowered.config(1).set("runtime.trace", true).build(), rank)
                  .fit(Nets.vectors().getFirst()));
      assertThat(theirs).hasContent("mine");
      assertThat(ours).content().contains("\"Gemm\"");
    } finally {
      Files.deleteIfExists(theirs);
      Files.deleteIfExists(ours);
    }
  }

  @Test
  void bf16KeepsExactMasters() {
    MultiLayerConfiguration conf =
        Nets.flat(Nets.defaults().updater(new Sgd(0.1)), Nets.dense(8).build(), Nets.output());
    MultiLayerNetwork plain = Nets.plain(conf);
    INDArray first = plain.params().dup();
    plain.fit(Nets.iterator(Nets.vectors()));
    INDArray probe = Nets.vectors().getFirst().getFeatures();
    INDArray expected = plain.output(probe);
    Zero.Body body =
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(conf, Nets.config(2).precision(DataType.BF16).build(), rank)) {
            assertThat(net.kernels()).isEqualTo("zero4j");
            assertThat(net.params()).isEqualTo(first);
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            Lowered.assertClose("weight", net.params(), plain.params(), 3e-3);
            Lowered.assertClose("output", net.output(probe), expected, 2e-2);
            Lowered.assertClose("activation", net.feedForward(probe).getLast(), expected, 2e-2);
          }
        };
    Zero.spawn(body);
    Zero.spawn(2, body);
  }

  @Test
  void dropoutKeepsItsShareInTrainingAlone() {
    int width = 4000;
    MultiLayerConfiguration conf =
        Nets.defaults()
            .updater(new Sgd(1))
            .weightInit(WeightInit.ZERO)
            .list(
                new OutputLayer.Builder(new LossL1())
                    .activation(Activation.IDENTITY)
                    .hasBias(false)
                    .nIn(width)
                    .nOut(1)
                    .dropOut(0.8)
                    .build())
            .build();
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, Lowered.config(0).build(), rank)) {
            INDArray ones = Nd4j.ones(1, width);
            net.fit(ones, Nd4j.valueArrayOf(1, 1, 1e6));
            INDArray once = net.params().dup();
            assertThat(once.maxNumber().doubleValue()).isCloseTo(1 / 0.8, within(1e-3));
            assertThat(once.meanNumber().doubleValue()).isCloseTo(1, within(0.03));
            assertThat(net.output(ones).getDouble(0))
                .isCloseTo(once.sumNumber().doubleValue(), within(0.1));
            net.fit(ones, Nd4j.valueArrayOf(1, 1, 1e6));
            assertThat(net.params().sub(once)).isNotEqualTo(once);
          }
        });
  }

  @Test
  void onTheCpuWhatIsNotLoweredGoesToNd4j() {
    MultiLayerConfiguration conf = Nets.recurrent(Nets.defaults(), Nets.dense(4).build());
    List<DataSet> all = Nets.sequences();
    all.get(2).getFeaturesMaskArray().putScalar(0, 0.5);
    MultiLayerNetwork plain = Nets.plain(conf);
    plain.fit(Nets.iterator(all));
    plain.fit(all.get(1));
    Zero.spawn(
        3,
        rank -> {
          List<Integer> passes = new ArrayList<>();
          try (ShardedNetwork net = ShardedNetwork.of(conf, Nets.stage(2), rank)) {
            assertThat(net.kernels()).isEqualTo("zero4j");
            net.fit(Batches.split(Nets.iterator(all), rank));
            if (rank.index() == 0) {
              net.setListeners(
                  new BaseTrainingListener() {
                    @Override
                    public void onForwardPass(
                        org.deeplearning4j.nn.api.Model model, List<INDArray> activations) {
                      passes.add(activations.size());
                    }
                  });
            }
            net.fit(Batches.split(Nets.iterator(all.subList(1, 2)), rank));
            assertThat(passes).hasSize(rank.index() == 0 ? 1 : 0);
            assertClose(net.params(), plain.params());
          }
        });
  }

  @Test
  void theManualListsWhatIsLowered() throws IOException {
    String manual = Files.readString(Path.of("../docs/wrappers.md"));
    Lowerings.listing()
        .forEach(
            (kind, names) ->
                assertThat(manual).contains("| " + kind + " | " + String.join(", ", names) + " |"));
  }

  @Test
  void everyLayerInTheWayIsNamed() {
    MultiLayerConfiguration conf =
        Nets.flat(
            Nets.defaults(),
            Nets.dense(4).activation(Activation.RRELU).dropOut(new GaussianNoise(0.1)).build(),
            Nets.dense(4).build(),
            new ElementWiseMultiplicationLayer.Builder().nOut(4).build(),
            Nets.output());
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    rank -> ShardedNetwork.of(conf, Lowered.config(0).build(), rank).close()))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(
            "layer 0 (DenseLayer), for its activation rrelu",
            "GaussianNoise",
            "layer 2 (ElementWiseMultiplicationLayer)")
        .hasMessageNotContaining("layer 1");
  }

  @Test
  void aBadBatchChangesNothing() {
    DataSet good = Nets.tokens().getFirst();
    MultiLayerNetwork plain = Nets.plain(Nets.embedding());
    plain.fit(good);
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(Nets.embedding(), Lowered.config(0).build(), rank)) {
            assertThatThrownBy(() -> net.fit(good.getFeatures().add(23), good.getLabels()))
                .isInstanceOf(DL4JInvalidInputException.class);
            assertThatThrownBy(() -> net.fit(good.getFeatures(), Nd4j.ones(good.numExamples(), 2)))
                .isInstanceOf(BadInputException.class)
                .hasMessageContaining("no rank has fitted");
            assertThatThrownBy(
                    () ->
                        net.fit(
                            good.getFeatures(),
                            good.getLabels(),
                            Nd4j.valueArrayOf(good.numExamples(), 1, 0.5),
                            null))
                .hasMessageContaining("only 0 and 1");
            net.fit(good);
            assertClose(net.params(), plain.params());
          }
        });
  }
}
