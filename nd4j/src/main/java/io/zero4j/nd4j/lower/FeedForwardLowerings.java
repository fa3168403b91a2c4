package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.DropoutLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.variational.VariationalAutoencoder;
import org.nd4j.linalg.activations.IActivation;

/** The layers over rows, and those that take any shape. */
final class FeedForwardLowerings {
  private FeedForwardLowerings() {}

  static void addTo(Lowerings table) {
    table.layer(DenseLayer.class, new DenseLowering());
    table.layer(ActivationLayer.class, FeedForwardLowerings::activation);
    table.layer(
        DropoutLayer.class,
        (_, in, at) -> in.mask() == null ? in : in.with(at.masked(in.rows(), in.mask())));
    table.layer(EmbeddingLayer.class, new EmbeddingLowering());
    table.layer(EmbeddingSequenceLayer.class, new EmbeddingLowering());
    table.layer(VariationalAutoencoder.class, FeedForwardLowerings::encoder);
    table.layer(FrozenLayer.class, new FrozenLowering());
    table.layer(FrozenLayerWithBackprop.class, new FrozenLowering());
  }

  /** Outside pretraining, only its encoder runs, to the mean. */
  private static Activations encoder(VariationalAutoencoder conf, Activations in, Scope at) {
    Value rows = in.rows();
    for (int layer = 0; layer < conf.getEncoderLayerSizes().length; layer++) {
      rows =
          at.activate(conf.getActivationFn(), DenseLowering.product(rows, at.within("e" + layer)));
    }
    return in.with(
        at.activate(conf.getPzxActivationFn(), DenseLowering.product(rows, at.within("pZXMean"))));
  }

  private static Activations activation(ActivationLayer conf, Activations in, Scope at) {
    IActivation function = conf.getActivationFn();
    if (ActivationFunctions.isSoftmax(function) && in.order() == ChannelOrder.CHANNELS_MOVED) {
      return in.withChannelsLast(at.activate(function, in.asInDl4j()), false);
    }
    return in.with(at.activate(function, in.value()));
  }
}
