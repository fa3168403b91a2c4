package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.Batches;
import io.zero4j.nd4j.ShardedSameDiff;
import org.nd4j.autodiff.listeners.records.LossCurve;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;

/** Shards a SameDiff graph under its own fit. */
public final class SameDiffGraph {
  private SameDiffGraph() {}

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
          SameDiff sd = graph();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, config, rank)) {
            LossCurve curve = sd.fit(Batches.split(Quadrants.batches(), rank), 5).lossCurve();
            if (rank.index() == 0) {
              loss[0] = curve.lastMeanLoss("loss");
            }
          }
        });
    return loss[0];
  }

  private static SameDiff graph() {
    SameDiff sd = SameDiff.create();
    SDVariable points = sd.placeHolder("points", DataType.FLOAT, -1, 2);
    SDVariable labels = sd.placeHolder("labels", DataType.FLOAT, -1, 4);
    SDVariable logits = points.mmul(sd.var("w", Nd4j.zeros(2, 4))).add(sd.var("b", Nd4j.zeros(4)));
    sd.setLossVariables(sd.loss().softmaxCrossEntropy("loss", labels, logits, null));
    sd.setTrainingConfig(
        TrainingConfig.builder()
            .updater(new Adam(0.3))
            .dataSetFeatureMapping("points")
            .dataSetLabelMapping("labels")
            .build());
    return sd;
  }
}
