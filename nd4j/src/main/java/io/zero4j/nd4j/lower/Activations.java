package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Transpose;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What flows between layers. Axes are moved only when a layer needs that, so they stay moved
 * between layers that agree.
 */
record Activations(Value value, ChannelOrder order, @Nullable FeatureMask mask) {
  /** One sample's axes. */
  int rank() {
    return value.shape().sizes().size();
  }

  /** With the axes that DL4J has; of {@link ChannelOrder#TIME_IN_ROWS}, as [T, C]. */
  Value asInDl4j() {
    return order == ChannelOrder.CHANNELS_MOVED ? transposed(rank() - 1) : value;
  }

  /**
   * As [T, C] or [H, W, C], for a layer whose format in DL4J is NCW or NCHW, or else NWC or NHWC.
   */
  Value channelsLast(boolean dl4jHasChannelsFirst) {
    if (!dl4jHasChannelsFirst) {
      return asInDl4j();
    }
    return order == ChannelOrder.SAME ? transposed(1) : value;
  }

  private Value transposed(int axes) {
    return rank() < 2 ? value : value.part("transpose", new Transpose(axes), List.of(value));
  }

  /** The reverse of {@link #channelsLast}, with this mask. */
  Activations withChannelsLast(Value result, boolean dl4jHasChannelsFirst) {
    boolean moved = dl4jHasChannelsFirst && result.shape().sizes().size() > 1;
    return new Activations(result, moved ? ChannelOrder.CHANNELS_MOVED : ChannelOrder.SAME, mask);
  }

  /** Another value in this order, with this mask. */
  Activations with(Value result) {
    return new Activations(result, order, mask);
  }

  Activations withMask(@Nullable FeatureMask other) {
    return new Activations(value, order, other);
  }

  /** What DL4J holds as a matrix: [C], or [T, C] with time in its rows. */
  Value rows() {
    if (rank() != 1 && order != ChannelOrder.TIME_IN_ROWS) {
      throw new NotLowered(value + " as a matrix of rows");
    }
    return value;
  }
}
