package io.zero4j.runtime.comm;

/** A communicator that watches or delays the collectives of another on the host. */
public interface ForwardingCommunicator extends Communicator {
  Communicator inner();

  @Override
  default Group group() {
    return inner().group();
  }

  @Override
  default void perform(Collective collective, long nativeStream) {
    inner().perform(collective, nativeStream);
  }

  @Override
  default void abort(Throwable cause) {
    inner().abort(cause);
  }

  @Override
  default void close() {
    inner().close();
  }
}
