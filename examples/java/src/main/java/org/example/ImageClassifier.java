package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.Batches;
import io.zero4j.nd4j.ShardedNetwork;
import java.util.Random;
import org.deeplearning4j.datasets.iterator.utilty.ListDataSetIterator;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/**
 * A CNN that tells which way a line runs: on all GPUs where there are any, and otherwise on the
 * CPU.
 */
public final class ImageClassifier {
  private static final int SIZE = 12;
  private static final int[][] DIRECTIONS = {{0, 1}, {1, 0}, {1, 1}, {1, -1}};

  private ImageClassifier() {}

  public static void main(String[] arguments) {
    System.out.printf("held-out loss: %.4f%n", train());
  }

  /** Trains, and returns the loss on other images. */
  public static double train() {
    MultiLayerConfiguration conf =
        new NeuralNetConfiguration.Builder()
            .seed(1)
            .updater(new Adam(0.02))
            .convolutionMode(ConvolutionMode.Same)
            .activation(Activation.IDENTITY)
            .list()
            .layer(new ConvolutionLayer.Builder(3, 3).nOut(8).hasBias(false).build())
            .layer(new BatchNormalization.Builder().build())
            .layer(new ActivationLayer(Activation.RELU))
            .layer(
                new SubsamplingLayer.Builder(PoolingType.MAX).kernelSize(2, 2).stride(2, 2).build())
            .layer(new ConvolutionLayer.Builder(3, 3).nOut(16).activation(Activation.RELU).build())
            .layer(new GlobalPoolingLayer.Builder(PoolingType.MAX).build())
            .layer(
                new OutputLayer.Builder(LossFunction.MCXENT)
                    .nOut(DIRECTIONS.length)
                    .activation(Activation.SOFTMAX)
                    .build())
            .setInputType(InputType.convolutional(SIZE, SIZE, 1))
            .build();
    double[] loss = new double[1];
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(conf, ZeroConfig.builder().stage(3).build(), rank)) {
            net.fit(Batches.split(new ListDataSetIterator<>(lines(256, 1).asList(), 32), rank), 8);
            if (rank.index() == 0) {
              loss[0] = net.score(lines(64, 2));
            }
          }
        });
    return loss[0];
  }

  /** Noisy images, each with a line of 7 pixels. */
  private static DataSet lines(int count, long seed) {
    Random random = new Random(seed);
    float[] noise = new float[count * SIZE * SIZE];
    for (int i = 0; i < noise.length; i++) {
      noise[i] = random.nextFloat(0.2f);
    }
    INDArray images = Nd4j.createFromArray(noise).reshape(count, 1, SIZE, SIZE);
    INDArray labels = Nd4j.zeros(count, DIRECTIONS.length);
    for (int image = 0; image < count; image++) {
      int label = random.nextInt(DIRECTIONS.length);
      int y = random.nextInt(3, SIZE - 3);
      int x = random.nextInt(3, SIZE - 3);
      for (int i = -3; i <= 3; i++) {
        images.putScalar(image, 0, y + i * DIRECTIONS[label][0], x + i * DIRECTIONS[label][1], 1);
      }
      labels.putScalar(image, label, 1);
    }
    return new DataSet(images, labels);
  }
}
