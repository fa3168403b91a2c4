package io.zero4j.sharding.store;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.UpdateInputs;
import org.jspecify.annotations.Nullable;

/**
 * Keeps this rank's shards. A <em>home</em> is this rank's part of a whole buffer that lasts
 * anyway; a shard that is given one lives there and takes no memory of its own.
 */
public interface Store {
  /** One shard of a segment's weights. */
  interface Shard {
    /** The weights in the training precision, on the device, for a gather to read. */
    Buffer weights();

    /** The weights at their most exact: the fp32 masters, where there are any. */
    Buffer exact();

    /** Brings {@link #weights} up to date after {@link #exact} was written. */
    void publish();
  }

  /** A shard with gradients and optimizer state. */
  interface TrainedShard extends Shard {
    /** Where this shard's gradients are summed. */
    Buffer gradients();

    /** Issues the update, which does nothing if the step was skipped. */
    void update(UpdateInputs inputs);
  }

  Shard frozen(Segment segment, @Nullable Buffer weightsHome);

  TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome);
}
