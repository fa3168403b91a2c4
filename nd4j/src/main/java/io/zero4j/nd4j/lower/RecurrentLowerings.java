package io.zero4j.nd4j.lower;

import org.deeplearning4j.nn.conf.layers.RnnLossLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;

/** The layers over time series. */
final class RecurrentLowerings {
  private RecurrentLowerings() {}

  static void addTo(Lowerings table) {
    table.layer(RnnOutputLayer.class, new OutputLowering());
    table.layer(RnnLossLayer.class, new OutputLowering());
  }
}
