package io.zero4j.runtime.testing;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.ForwardingCommunicator;
import java.util.function.Consumer;

/** A host communicator that, with all its parts, lets a test meddle after each collective. */
public record FaultyCommunicator(Communicator inner, Consumer<Collective> after)
    implements ForwardingCommunicator {
  /** Changes the last value that a collective has received. */
  public static void spoil(Collective collective) {
    Buffer received = collective.transfers().getLast().receive();
    if (received.type() == DataType.FP32) {
      received.write(received.elements() - 1, new float[] {-7}, 0, 1);
    }
  }

  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    return new FaultyCommunicator(inner.split(partSize, partStride, maxMultiprocessors), after);
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    inner.perform(collective, nativeStream);
    after.accept(collective);
  }
}
