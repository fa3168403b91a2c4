package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.fail;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.dl4j.Configurations;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.BiFunction;
import org.deeplearning4j.datasets.iterator.utilty.ListDataSetIterator;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SelfAttentionLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.transferlearning.FineTuneConfiguration;
import org.deeplearning4j.nn.transferlearning.TransferLearning;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.schedule.ScheduleType;
import org.nd4j.linalg.schedule.StepSchedule;

/** Small networks, and seeded data for them. */
final class Nets {
  static final int IN = 5;
  static final int CLASSES = 3;
  static final int TIME = 4;

  /** On 4 ranks these give shares of unequal size, and leave ranks without rows. */
  private static final int[] ROWS = {9, 2, 8, 7, 3};

  private Nets() {}

  static NeuralNetConfiguration.Builder defaults() {
    return new NeuralNetConfiguration.Builder()
        .seed(7)
        .weightInit(WeightInit.XAVIER)
        .activation(Activation.TANH)
        .updater(new Adam(new StepSchedule(ScheduleType.ITERATION, 1e-2, 0.5, 2)));
  }

  static DenseLayer.Builder dense(int width) {
    return new DenseLayer.Builder().nOut(width);
  }

  static OutputLayer output() {
    return new OutputLayer.Builder(LossFunction.MCXENT)
        .activation(Activation.SOFTMAX)
        .nOut(CLASSES)
        .build();
  }

  static RnnOutputLayer rnnOutput() {
    return new RnnOutputLayer.Builder(LossFunction.MCXENT)
        .activation(Activation.SOFTMAX)
        .nOut(CLASSES)
        .build();
  }

  static MultiLayerConfiguration stack(
      NeuralNetConfiguration.Builder defaults,
      InputType input,
      org.deeplearning4j.nn.conf.layers.Layer... layers) {
    return defaults.list(layers).setInputType(input).build();
  }

  static MultiLayerConfiguration flat(
      NeuralNetConfiguration.Builder defaults, org.deeplearning4j.nn.conf.layers.Layer... layers) {
    return stack(defaults, InputType.feedForward(IN), layers);
  }

  static MultiLayerConfiguration recurrent(
      NeuralNetConfiguration.Builder defaults, org.deeplearning4j.nn.conf.layers.Layer layer) {
    return stack(defaults, InputType.recurrent(IN, TIME), layer, rnnOutput());
  }

  static MultiLayerConfiguration mlp() {
    return flat(
        defaults().l1(1e-3).weightDecay(1e-2),
        dense(31).build(),
        dense(17).updater(new Nesterovs(0.05, 0.9)).biasUpdater(new Sgd(0.1)).l2(1e-2).build(),
        dense(13)
            .gradientNormalization(GradientNormalization.ClipL2PerLayer)
            .gradientNormalizationThreshold(0.1)
            .build(),
        dense(19).updater(new Sgd(0.1)).build(),
        output());
  }

  static MultiLayerConfiguration cnn() {
    return stack(
        defaults(),
        InputType.convolutional(6, 6, 2),
        new ConvolutionLayer.Builder(3, 3).nOut(7).build(),
        new SubsamplingLayer.Builder(PoolingType.AVG).kernelSize(2, 2).stride(2, 2).build(),
        dense(9).updater(new Sgd(0.1)).build(),
        output());
  }

  static MultiLayerConfiguration lstm() {
    return recurrent(defaults(), new LSTM.Builder().nOut(7).build());
  }

  static MultiLayerConfiguration bidirectional() {
    return recurrent(defaults(), new Bidirectional(new LSTM.Builder().nOut(5).build()));
  }

  static MultiLayerConfiguration attention() {
    return recurrent(
        defaults(), new SelfAttentionLayer.Builder().nOut(6).nHeads(2).projectInput(true).build());
  }

  static MultiLayerConfiguration embedding() {
    return defaults()
        .list(new EmbeddingLayer.Builder().nIn(23).nOut(9).build(), dense(8).build(), output())
        .setInputType(InputType.feedForward(23))
        .build();
  }

  /** A trained network whose first two layers are frozen, under a new head. */
  static MultiLayerNetwork transferred() {
    MultiLayerNetwork base = plain(mlp());
    vectors().forEach(base::fit);
    return new TransferLearning.Builder(base)
        .fineTuneConfiguration(
            new FineTuneConfiguration.Builder().seed(3).updater(new Adam(1e-2)).build())
        .setFeatureExtractor(1)
        .nOutReplace(3, 11, WeightInit.XAVIER)
        .build();
  }

  static ComputationGraphConfiguration residual() {
    return residual(defaults());
  }

  static ComputationGraphConfiguration residual(NeuralNetConfiguration.Builder defaults) {
    return defaults
        .l2(1e-3)
        .graphBuilder()
        .addInputs("in")
        .addLayer("stem", dense(12).build(), "in")
        .addLayer("block_b", dense(12).updater(new Sgd(0.1)).build(), "block_a")
        .addLayer("block_a", dense(21).build(), "stem")
        .addVertex("sum", new ElementWiseVertex(ElementWiseVertex.Op.Add), "stem", "block_b")
        .addLayer("out", output(), "sum")
        .setOutputs("out")
        .setInputTypes(InputType.feedForward(IN))
        .build();
  }

  static MultiLayerNetwork plain(MultiLayerConfiguration conf) {
    MultiLayerNetwork network = new MultiLayerNetwork(Configurations.copy(conf));
    network.init();
    return network;
  }

  static ComputationGraph plain(ComputationGraphConfiguration conf) {
    ComputationGraph graph = new ComputationGraph(Configurations.copy(conf));
    graph.init();
    return graph;
  }

  static INDArray normal(Random random, long... shape) {
    float[] values = new float[(int) Arrays.stream(shape).reduce(1, Math::multiplyExact)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextGaussian();
    }
    return Nd4j.create(values, shape, 'c');
  }

  private static INDArray classes(Random random, int rows) {
    INDArray labels = Nd4j.zeros(rows, CLASSES);
    for (int row = 0; row < rows; row++) {
      labels.putScalar(row, random.nextInt(CLASSES), 1);
    }
    return labels;
  }

  private static List<DataSet> batches(BiFunction<Random, Integer, DataSet> batch) {
    Random random = new Random(1);
    return Arrays.stream(ROWS).mapToObj(rows -> batch.apply(random, rows)).toList();
  }

  static List<DataSet> vectors() {
    return batches((random, rows) -> new DataSet(normal(random, rows, IN), classes(random, rows)));
  }

  static List<DataSet> images() {
    return batches(
        (random, rows) -> new DataSet(normal(random, rows, 2, 6, 6), classes(random, rows)));
  }

  static List<DataSet> tokens() {
    return batches(
        (random, rows) ->
            new DataSet(
                Nd4j.createFromArray(random.ints(rows, 0, 23).toArray())
                    .castTo(DataType.FLOAT)
                    .reshape(rows, 1),
                classes(random, rows)));
  }

  /** Masked to lengths from 2 to {@link #TIME}. */
  static List<DataSet> sequences() {
    return batches(
        (random, rows) -> {
          INDArray labels =
              classes(random, rows * TIME).reshape(rows, TIME, CLASSES).permute(0, 2, 1).dup('c');
          INDArray mask = Nd4j.zeros(rows, TIME);
          for (int row = 0; row < rows; row++) {
            for (int time = 1 + random.nextInt(TIME - 1); time >= 0; time--) {
              mask.putScalar(row, time, 1);
            }
          }
          return new DataSet(normal(random, rows, IN, TIME), labels, mask, mask.dup());
        });
  }

  static DataSetIterator iterator(List<DataSet> batches) {
    return new ListDataSetIterator<>(batches, 1) {
      @Override
      public DataSet next(int count) {
        return super.next(count).copy();
      }

      @Override
      public List<String> getLabels() {
        return null;
      }
    };
  }

  /** Every layer takes turns in a slot at stage 3, and shares no bucket. */
  static ZeroConfig.Builder config(int stage) {
    ZeroConfig.Builder config =
        ZeroConfig.builder()
            .stage(stage)
            .set("zero_optimization.reduce_bucket_size", 0)
            .set("runtime.timeout_seconds", 60);
    return stage == 3
        ? config.set("zero_optimization.stage3_param_persistence_threshold", 0)
        : config;
  }

  /** Even stages are lowered where they can be, and odd ones never. */
  static ZeroConfig stage(int stage) {
    return config(stage).set("runtime.kernels", stage % 2 == 0 ? "auto" : "nd4j").build();
  }

  /** AssertJ compares through decimal strings, which is slow for thousands of numbers. */
  static void assertClose(INDArray actual, INDArray expected) {
    float[] got = actual.dup('c').data().asFloat();
    float[] wanted = expected.dup('c').data().asFloat();
    assertThat(got.length).isEqualTo(wanted.length);
    for (int i = 0; i < got.length; i++) {
      if (!(Math.abs(got[i] - wanted[i]) <= 1e-5f)) {
        fail("element %d is %s, not within 1e-5 of %s", i, got[i], wanted[i]);
      }
    }
  }
}
