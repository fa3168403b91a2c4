package io.zero4j.runtime.comm;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.memory.Placement;
import java.time.Duration;
import java.util.Map;
import java.util.Set;

/**
 * A group of ranks that can run collectives. It is used from one stream at a time. No collective is
 * issued for a group of one.
 */
public interface Communicator extends AutoCloseable {
  /** Leaves the number of SMs to the library. */
  int NO_BUDGET = 0;

  Group group();

  default int rank() {
    return group().index();
  }

  default int size() {
    return group().size();
  }

  /**
   * Makes a connected communicator, with resources of its own, for {@link Group#part}. All members
   * call this together, while no collective of this communicator is running.
   *
   * @param maxMultiprocessors the most SMs that its collectives may take, or {@link #NO_BUDGET}
   */
  Communicator split(int partSize, int partStride, int maxMultiprocessors);

  /** The same, with one of the {@link NcclFeatures#candidates} beside this one's own features. */
  default Communicator split(
      int partSize, int partStride, int maxMultiprocessors, Set<NcclFeature> more) {
    return split(partSize, partStride, maxMultiprocessors);
  }

  default NcclFeatures features() {
    return NcclFeatures.NONE;
  }

  /**
   * Connects every pair of members, so that an all-to-all takes no memory later and can be
   * captured. That costs memory for each peer, so it is done only on request. All members call this
   * together, while no collective of this communicator is running.
   */
  default void connectPairs() {}

  /**
   * Called by a stream that has reached {@code collective}. A host communicator returns when it is
   * done; a GPU's queues it on the {@code cudaStream_t} given.
   */
  void perform(Collective collective, long nativeStream);

  /**
   * Lets collectives use {@code memory}, of {@link Placement#COLLECTIVE}, without staging copies,
   * until this communicator is closed. All members call this together.
   *
   * @return whether the library took it
   */
  default boolean register(Buffer memory) {
    return false;
  }

  /** The library's settings that are in force, for a run's summary. */
  default Map<String, String> settings() {
    return Map.of();
  }

  /**
   * Sets the deadline of waits for a peer, where the device was opened before the config was read.
   */
  default void limitWaitsTo(Duration timeout) {}

  /** Throws if another process is known to have failed, for a wait that is no collective. */
  default void check() {}

  /** Ends every wait on this communicator and its relatives, on all ranks that can be told. */
  void abort(Throwable cause);

  @Override
  void close();
}
