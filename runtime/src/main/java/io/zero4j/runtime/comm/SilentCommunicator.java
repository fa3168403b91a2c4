package io.zero4j.runtime.comm;

/** A communicator with nobody to talk to: a world of one, or one rank of any world in a dry run. */
public record SilentCommunicator(Group group) implements Communicator {
  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    return new SilentCommunicator(group.part(partSize, partStride));
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    throw new IllegalStateException("nobody can receive the " + collective.name());
  }

  @Override
  public void abort(Throwable cause) {}

  @Override
  public void close() {}
}
