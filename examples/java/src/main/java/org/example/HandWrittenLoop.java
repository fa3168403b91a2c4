package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.Batches;
import io.zero4j.nd4j.ZeroOptimizer;
import java.util.Map;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.ops.transforms.Transforms;

/** Shards softmax regression that is written in plain ND4J. */
public final class HandWrittenLoop {
  private HandWrittenLoop() {}

  public static void main(String[] arguments) {
    System.out.printf("last loss: %.4f%n", train());
  }

  /** Trains, and returns the last loss. */
  public static double train() {
    ZeroConfig config = ZeroConfig.builder().stage(3).build();
    double[] loss = new double[1];
    Zero.spawn(
        2,
        rank -> {
          INDArray w = Nd4j.zeros(2, 4);
          INDArray b = Nd4j.zeros(4);
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(new Adam(0.3), Map.of("fc.w", w, "fc.b", b), config, rank)) {
            DataSetIterator batches = Batches.split(Quadrants.batches(), rank);
            for (int epoch = 0; epoch < 5; epoch++, batches.reset()) {
              while (batches.hasNext()) {
                DataSet batch = batches.next();
                INDArray guess;
                try (ZeroOptimizer.Lease _ = optimizer.lease("fc.w", "fc.b")) {
                  guess = Transforms.softmax(batch.getFeatures().mmul(w).addiRowVector(b));
                }
                INDArray error = guess.sub(batch.getLabels());
                optimizer.step(
                    Map.of(
                        "fc.w", batch.getFeatures().transpose().mmul(error), "fc.b", error.sum(0)),
                    batch.numExamples());
                if (rank.index() == 0) {
                  loss[0] =
                      -Transforms.log(guess.mul(batch.getLabels()).sum(1))
                          .meanNumber()
                          .doubleValue();
                }
              }
            }
          }
        });
    return loss[0];
  }
}
