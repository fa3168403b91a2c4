package io.zero4j.nd4j.lower;

import org.deeplearning4j.nn.conf.layers.CnnLossLayer;

/** The layers over images. */
final class ConvolutionalLowerings {
  private ConvolutionalLowerings() {}

  static void addTo(Lowerings table) {
    table.layer(CnnLossLayer.class, new OutputLowering());
  }
}
