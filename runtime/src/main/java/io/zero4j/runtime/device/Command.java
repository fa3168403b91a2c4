package io.zero4j.runtime.device;

import io.zero4j.runtime.op.Op;

/** One call on a stream, as a value. */
public sealed interface Command {
  Stream stream();

  /** Makes the call. */
  void issue();

  /** {@link Stream#launch}. */
  record Run(Stream stream, Op op) implements Command {
    @Override
    public void issue() {
      stream.launch(op);
    }
  }

  /** {@link Stream#record}. */
  record Signal(Stream stream, Event event) implements Command {
    @Override
    public void issue() {
      stream.record(event);
    }
  }

  /** {@link Stream#await}. */
  record Await(Stream stream, Event event) implements Command {
    @Override
    public void issue() {
      stream.await(event);
    }
  }
}
