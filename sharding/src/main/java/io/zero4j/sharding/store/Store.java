package io.zero4j.sharding.store;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.UpdateInputs;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Keeps this rank's shards. A <em>home</em> is this rank's part of a whole buffer that lasts
 * anyway; a shard that is given one lives there and takes no memory of its own. Each method issues
 * ops, and only {@link Shard#write}, which is no part of a step, may wait for them.
 */
public interface Store extends AutoCloseable {
  /** One shard of a segment's weights. */
  interface Shard {
    /**
     * The weights in the training precision, on the device, for a gather to read.
     *
     * @param room this rank's part of the whole weights, which a shard that is kept elsewhere or in
     *     another form fills and returns
     */
    Buffer weights(Buffer room);

    /**
     * Copies any range of a quantity, wherever it lives.
     *
     * @param first the first element, counted from the start of the shard
     * @param to fp32 on the device or in pinned memory; its length is that of the range. A frozen
     *     shard also takes the training precision, and then moves the bits unchanged
     */
    void read(Quantity quantity, long first, Buffer to);

    /** The reverse of {@link #read}. Writing the weights also rounds them for training. */
    void write(Quantity quantity, long first, Buffer from);

    /** Whether it keeps weights more coarsely than the training precision would. */
    default boolean quantizes() {
      return false;
    }
  }

  /** A shard with gradients and optimizer state. */
  interface TrainedShard extends Shard {
    /**
     * Lends out the sum of this shard's gradients on the device, and keeps what {@code ops} issues
     * into it. The buffer must not be used afterwards.
     *
     * @param load false if {@code ops} writes all of it before reading any
     */
    void withGradients(boolean load, Consumer<Buffer> ops);

    /**
     * Lends out a range of the first moment on the device, in one or more parts, and keeps what
     * {@code ops} issues into them. It gets each with its distance from {@code first}.
     */
    void withMomentum(long first, long count, ObjLongConsumer<Buffer> ops);

    /** Issues the update, which does nothing if the step was skipped. */
    void update(UpdateInputs inputs);

    /** {@link #update} and {@link #weights} at once, which can spare the new weights a journey. */
    default Buffer updatedWeights(UpdateInputs inputs, Buffer room) {
      update(inputs);
      return weights(room);
    }
  }

  Shard frozen(Segment segment, @Nullable Buffer weightsHome);

  TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome);

  /** Whether it takes gradients off the device, so that even a lone rank should hand them over. */
  default boolean movesGradients() {
    return false;
  }

  /**
   * Hears that all shards are made, just before the arena is committed. All ranks call this
   * together.
   */
  default void open() {}

  /** Hears that the inputs hold a new step's values, before any update reads them. */
  default void decided(UpdateInputs inputs) {}

  /** What it decided at the start, in sentences for people. */
  default List<String> notes() {
    return List.of();
  }

  /** Frees what is not in the arena. All streams have ended. */
  @Override
  default void close() {}
}
