package io.zero4j.runtime.op;

/**
 * A piece of work for a stream. An op is an immutable value over fixed buffers, so launching it
 * again repeats the work on whatever those buffers then hold.
 */
public interface Op {
  /** The name in traces and errors. */
  default String name() {
    return getClass().getSimpleName();
  }

  /** Names all the memory that the op touches. Streams are ordered from this alone. */
  void declare(Accesses accesses);

  /** How much of what it writes it also reads, which {@link #declare} counts once. */
  default long rereadBytes() {
    return 0;
  }

  /** The floating-point operations of matrix work, from shapes alone. */
  default long flops() {
    return 0;
  }

  /** The bytes that it reads or writes, each buffer counted once and scratch left out. */
  default long bytesTouched() {
    long[] bytes = {0};
    declare((buffer, mode) -> bytes[0] += mode == Accesses.Mode.SCRATCH ? 0 : buffer.bytes());
    return bytes[0];
  }
}
