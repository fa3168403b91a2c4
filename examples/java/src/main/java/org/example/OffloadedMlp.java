package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.ShardedNetwork;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/**
 * Trains a network with most of Adam's state in the host's memory. With 27 layers of 16384, that
 * state takes 87 GB, which is more than an H100 has.
 */
public final class OffloadedMlp {
  private static final int ROWS = 256;
  private static final int STEPS = 6;

  private OffloadedMlp() {}

  public static void main(String[] arguments) {
    if (arguments.length != 2) {
      System.err.println("Usage: OffloadedMlp LAYERS WIDTH");
      System.exit(2);
    }
    int width = Integer.parseInt(arguments[1]);
    MultiLayerConfiguration conf = mlp(Integer.parseInt(arguments[0]), width);
    Zero.spawn(
        rank -> {
          ZeroConfig config =
              ZeroConfig.builder()
                  .stage(1)
                  .set("bf16.enabled", rank.gpu().isPresent())
                  .set("zero_optimization.offload_optimizer.device", "cpu")
                  .set("zero_optimization.offload_optimizer.ratio", 0.6)
                  .build();
          try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
            System.out.printf(
                "%,d weights, whose masters and moments take %.1f GB%n",
                net.numParams(), 12e-9 * net.numParams());
            // Each row is a class of its own.
            DataSet batch = new DataSet(Nd4j.randn(ROWS, width), Nd4j.eye(ROWS));
            for (int step = 1; step <= STEPS; step++) {
              long start = System.nanoTime();
              net.fit(batch);
              System.out.printf(
                  "step %d: score %.4f in %.2f s%n",
                  step, net.score(), (System.nanoTime() - start) / 1e9);
            }
          }
        });
  }

  private static MultiLayerConfiguration mlp(int depth, int width) {
    NeuralNetConfiguration.ListBuilder layers =
        new NeuralNetConfiguration.Builder()
            .seed(1)
            .updater(new Adam(0.02 / width))
            .activation(Activation.RELU)
            .weightInit(WeightInit.RELU_UNIFORM)
            .list();
    for (int i = 0; i < depth; i++) {
      layers.layer(new DenseLayer.Builder().nOut(width).build());
    }
    return layers
        .layer(
            new OutputLayer.Builder(LossFunction.MCXENT)
                .nOut(ROWS)
                .activation(Activation.SOFTMAX)
                .build())
        .setInputType(InputType.feedForward(width))
        .build();
  }
}
