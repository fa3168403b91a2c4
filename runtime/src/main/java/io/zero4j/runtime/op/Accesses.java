package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import org.jspecify.annotations.Nullable;

/** Hears which buffers an op touches. A null buffer is an absent option, and is passed over. */
@FunctionalInterface
public interface Accesses {
  /** What an op does to a buffer. */
  enum Mode {
    READ,
    /** Changes it, perhaps after reading it. */
    WRITE,
    /** Needs it while running, and leaves anything in it. */
    SCRATCH
  }

  void access(Buffer buffer, Mode mode);

  default Accesses reads(@Nullable Buffer... buffers) {
    return all(buffers, Mode.READ);
  }

  default Accesses writes(@Nullable Buffer... buffers) {
    return all(buffers, Mode.WRITE);
  }

  default Accesses scratch(@Nullable Buffer... buffers) {
    return all(buffers, Mode.SCRATCH);
  }

  private Accesses all(@Nullable Buffer[] buffers, Mode mode) {
    for (Buffer buffer : buffers) {
      if (buffer != null && buffer.elements() > 0) {
        access(buffer, mode);
      }
    }
    return this;
  }
}
