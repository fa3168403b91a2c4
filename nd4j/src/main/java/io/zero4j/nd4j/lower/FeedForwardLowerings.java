package io.zero4j.nd4j.lower;

import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.DropoutLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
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
    table.layer(FrozenLayer.class, new FrozenLowering());
    table.layer(FrozenLayerWithBackprop.class, new FrozenLowering());
  }

  private static Activations activation(ActivationLayer conf, Activations in, Scope at) {
    IActivation function = conf.getActivationFn();
    if (ActivationFunctions.isSoftmax(function) && in.order() == AxisOrder.CHANNELS_MOVED) {
      return in.withChannelsLast(at.activate(function, in.asInDl4j()), false);
    }
    return in.with(at.activate(function, in.value()));
  }
}
