package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.Batches;
import io.zero4j.nd4j.ShardedNetwork;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Shards a DL4J network over two ranks. */
public final class TwoLines {
  private TwoLines() {}

  public static void main(String[] arguments) {
    System.out.printf("last loss: %.4f%n", train());
  }

  /** Trains, and returns the last loss. */
  public static double train() {
    MultiLayerConfiguration conf =
        new NeuralNetConfiguration.Builder()
            .seed(1)
            .updater(new Adam(0.03))
            .list()
            .layer(new DenseLayer.Builder().nIn(2).nOut(32).activation(Activation.TANH).build())
            .layer(
                new OutputLayer.Builder(LossFunction.MCXENT)
                    .nIn(32)
                    .nOut(4)
                    .activation(Activation.SOFTMAX)
                    .build())
            .build();
    ZeroConfig config = ZeroConfig.builder().stage(3).build();
    double[] loss = new double[1];
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
            net.fit(Batches.split(Quadrants.batches(), rank), 5);
            MultiLayerNetwork whole = net.consolidate();
            if (rank.index() == 0) {
              loss[0] = whole.score(Quadrants.all());
            }
          }
        });
    return loss[0];
  }
}
