package io.zero4j.runtime.device;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.memory.Allocator;
import java.util.List;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * One rank's processor and memory. One thread, the one that opened it, makes all calls on a device
 * and on its streams, events and graphs. After an op or a peer fails, every host wait throws the
 * first cause as a {@link RunFailedException}, and closing anything still returns.
 */
public interface Device extends Allocator, AutoCloseable {
  /** Which back end a device is. */
  enum Kind {
    CPU,
    CUDA,
    DRY_RUN
  }

  Kind kind();

  /** For people, such as "NVIDIA H100 80GB HBM3". */
  String description();

  /** The number of SMs; empty where there are none. */
  default OptionalInt multiprocessors() {
    return OptionalInt.empty();
  }

  /** Makes a stream. The work of an {@code urgent} one goes first when both are ready. */
  Stream newStream(String name, boolean urgent);

  /**
   * Views a caller's {@code cudaStream_t}, to record and await events. Closing the view leaves it
   * open.
   */
  default Stream foreignStream(long handle) {
    throw new BadInputException(
        "this engine runs on "
            + description()
            + ", which has no CUDA streams: take the lease without one");
  }

  Event newEvent();

  /**
   * Makes a graph of commands without running them. Every other stream in them begins by awaiting
   * an event of {@code origin} and is awaited by it in the end, and every awaited event is recorded
   * among them.
   */
  Graph instantiate(Stream origin, List<Command> commands);

  /** Opens a range that profilers show, on this thread; a null name just closes the open one. */
  default void annotate(@Nullable String name) {}

  /** Frees the device, after its streams, events, graphs, memory and communicators. */
  @Override
  void close();
}
