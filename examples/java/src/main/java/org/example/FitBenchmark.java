package org.example;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.ShardedGraph;
import io.zero4j.nd4j.ShardedNetwork;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.function.Consumer;
import org.deeplearning4j.datasets.iterator.ExistingDataSetIterator;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/**
 * Times {@code fit} on batches in host memory, and prints a line of JSON: in bf16 on a GPU, and in
 * fp32 on the CPU. {@code zero4j bench peers} runs it beside PyTorch.
 */
public final class FitBenchmark {
  private static final List<String> NETWORKS =
      List.of("resnet50", "mlp", "lstm", "lenet", "plain-lenet");
  private static final int WIDTH = 8192;
  private static final int CLASSES = 1000;
  private static final int CHARACTERS = 128;
  private static final int LENGTH = 256;

  private FitBenchmark() {}

  public static void main(String[] arguments) {
    if (arguments.length < 3 || !NETWORKS.contains(arguments[0])) {
      System.err.println(
          "Usage: FitBenchmark " + String.join("|", NETWORKS) + " BATCH STEPS [CONFIG_FILE...]");
      System.exit(2);
    }
    String name = arguments[0];
    DataSet batch = batch(name, Integer.parseInt(arguments[1]));
    int steps = Integer.parseInt(arguments[2]);
    if (name.equals("plain-lenet")) {
      MultiLayerNetwork net = new MultiLayerNetwork(lenet());
      net.init();
      time(net, net::fit, batch, steps);
      return;
    }
    try (Rank rank = Zero.join()) {
      ZeroConfig.Builder settings =
          ZeroConfig.builder().set("bf16.enabled", rank.gpu().isPresent());
      Arrays.stream(arguments).skip(3).map(Path::of).forEach(settings::load);
      ZeroConfig config = settings.build();
      if (name.equals("resnet50")) {
        try (ShardedGraph net = ShardedGraph.of(ResNet50.configuration(), config, rank)) {
          time(net, net::fit, batch, steps);
        }
      } else {
        MultiLayerConfiguration conf =
            switch (name) {
              case "mlp" -> mlp();
              case "lstm" -> lstm();
              default -> lenet();
            };
        try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
          time(net, net::fit, batch, steps);
        }
      }
    }
  }

  private static void time(Model net, Consumer<DataSetIterator> fit, DataSet batch, int steps) {
    train(net, fit, batch, 1);
    double firstStep = ManagementFactory.getRuntimeMXBean().getUptime() / 1e3;
    // The host runs only a few steps ahead, so once it has got there it keeps the device's pace.
    List<Long> ends = new ArrayList<>();
    net.setListeners(
        new BaseTrainingListener() {
          @Override
          public void iterationDone(Model model, int iteration, int epoch) {
            ends.add(System.nanoTime());
          }
        });
    int warmUp = Math.max(8, steps / 3);
    train(net, fit, batch, warmUp + steps);
    System.out.printf(
        Locale.ROOT,
        "{\"step_ms\": %.3f, \"first_step_s\": %.1f, \"score\": %.4f}%n",
        (ends.getLast() - ends.get(warmUp - 1)) / 1e6 / steps,
        firstStep,
        net.score());
  }

  private static void train(Model net, Consumer<DataSetIterator> fit, DataSet batch, int steps) {
    fit.accept(new ExistingDataSetIterator(Collections.nCopies(steps, batch)));
    // The score waits for the last step.
    if (!Double.isFinite(net.score())) {
      throw new IllegalStateException("the network diverged, so its time means nothing");
    }
  }

  private static DataSet batch(String name, long rows) {
    Nd4j.getRandom().setSeed(1);
    return switch (name) {
      case "resnet50" ->
          new DataSet(
              Nd4j.randn(rows, 3, ResNet50.SIZE, ResNet50.SIZE), oneHot(rows, ResNet50.CLASSES));
      case "mlp" -> new DataSet(Nd4j.randn(rows, WIDTH), oneHot(rows, CLASSES));
      case "lstm" ->
          new DataSet(
              Nd4j.randn(rows, CHARACTERS, LENGTH),
              oneHot(rows * LENGTH, CHARACTERS)
                  .reshape(rows, LENGTH, CHARACTERS)
                  .permute(0, 2, 1)
                  .dup('c'));
      default -> new DataSet(Nd4j.randn(rows, 28 * 28), oneHot(rows, 10));
    };
  }

  private static INDArray oneHot(long rows, int classes) {
    Random random = new Random(1);
    INDArray labels = Nd4j.zeros(rows, classes);
    for (long row = 0; row < rows; row++) {
      labels.putScalar(row, random.nextInt(classes), 1);
    }
    return labels;
  }

  private static NeuralNetConfiguration.ListBuilder layers(Activation activation, WeightInit init) {
    return new NeuralNetConfiguration.Builder()
        .seed(1)
        .updater(new Adam(1e-4))
        .activation(activation)
        .weightInit(init)
        .list();
  }

  private static OutputLayer classes(int count) {
    return new OutputLayer.Builder(LossFunction.MCXENT)
        .nOut(count)
        .activation(Activation.SOFTMAX)
        .build();
  }

  private static MultiLayerConfiguration mlp() {
    NeuralNetConfiguration.ListBuilder layers = layers(Activation.RELU, WeightInit.RELU_UNIFORM);
    for (int i = 0; i < 24; i++) {
      layers.layer(new DenseLayer.Builder().nOut(WIDTH).build());
    }
    return layers.layer(classes(CLASSES)).setInputType(InputType.feedForward(WIDTH)).build();
  }

  private static MultiLayerConfiguration lstm() {
    return layers(Activation.TANH, WeightInit.XAVIER)
        .layer(new LSTM.Builder().nOut(1024).build())
        .layer(new LSTM.Builder().nOut(1024).build())
        .layer(
            new RnnOutputLayer.Builder(LossFunction.MCXENT)
                .nOut(CHARACTERS)
                .activation(Activation.SOFTMAX)
                .build())
        .setInputType(InputType.recurrent(CHARACTERS))
        .build();
  }

  private static MultiLayerConfiguration lenet() {
    NeuralNetConfiguration.ListBuilder layers = layers(Activation.RELU, WeightInit.XAVIER);
    for (int channels : List.of(20, 50)) {
      layers.layer(new ConvolutionLayer.Builder(5, 5).nOut(channels).build());
      layers.layer(
          new SubsamplingLayer.Builder(PoolingType.MAX).kernelSize(2, 2).stride(2, 2).build());
    }
    return layers
        .layer(new DenseLayer.Builder().nOut(500).build())
        .layer(classes(10))
        .setInputType(InputType.convolutionalFlat(28, 28, 1))
        .build();
  }
}
