package org.example;

import java.util.Random;
import org.deeplearning4j.datasets.iterator.utilty.ListDataSetIterator;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;

/** Points in a plane, to be told apart by their quadrant. Every call gives the same ones. */
final class Quadrants {
  private Quadrants() {}

  static DataSet all() {
    Random random = new Random(1);
    float[][] points = new float[256][2];
    float[][] labels = new float[256][4];
    for (int row = 0; row < points.length; row++) {
      int quadrant = random.nextInt(4);
      points[row][0] = (quadrant % 2 == 0 ? 1 : -1) * random.nextFloat(0.2f, 1);
      points[row][1] = (quadrant / 2 == 0 ? 1 : -1) * random.nextFloat(0.2f, 1);
      labels[row][quadrant] = 1;
    }
    return new DataSet(Nd4j.create(points), Nd4j.create(labels));
  }

  static DataSetIterator batches() {
    return new ListDataSetIterator<>(all().asList(), 64);
  }
}
