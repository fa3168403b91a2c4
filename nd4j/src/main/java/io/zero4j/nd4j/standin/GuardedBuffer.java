package io.zero4j.nd4j.standin;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.lang.reflect.Field;
import java.lang.reflect.Proxy;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.indexer.FloatRawIndexer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.factory.DataBufferFactory;
import org.nd4j.linalg.cpu.nativecpu.buffer.FloatBuffer;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.nativeblas.OpaqueDataBuffer;

/**
 * A buffer over an engine's memory that refuses, in Java, to be used while it is not on lease. So
 * do all views of it.
 */
public final class GuardedBuffer extends FloatBuffer {
  private static final long serialVersionUID = 1;

  /** What a buffer and its views go by. */
  private static final class Guard {
    @Nullable String refusal;

    void check() {
      if (refusal != null) {
        throw new BadInputException(refusal);
      }
    }
  }

  /** Every read and write of a single element ends here. */
  private static final class Elements extends FloatRawIndexer {
    private final Guard guard;

    Elements(FloatPointer memory, Guard guard) {
      super(memory);
      this.guard = guard;
    }

    @Override
    public float getRaw(long index) {
      guard.check();
      return super.getRaw(index);
    }

    @Override
    public Elements putRaw(long index, float value) {
      guard.check();
      super.putRaw(index, value);
      return this;
    }
  }

  private final transient Guard guard;

  /** Views memory, and allows its use. */
  public GuardedBuffer(long address, long elements) {
    guardViews();
    FloatPointer memory = FlatArrays.pointer(address, elements);
    Guard own = new Guard();
    guard = own;
    super(memory, new Elements(memory, own), elements);
  }

  private GuardedBuffer(GuardedBuffer whole, long offset, long elements) {
    guard = whole.guard;
    super(whole, elements, offset);
    setIndexer(new Elements(FlatArrays.pointer(addressPointer().address(), length()), guard));
  }

  /**
   * ND4J gives a view that starts inside its array a buffer of its own, which reads single elements
   * without asking the array's. Only its factory of buffers sees all of those, and that has no
   * setter.
   */
  private static synchronized void guardViews() {
    DataBufferFactory stock = Nd4j.getDataBufferFactory();
    if (Proxy.isProxyClass(stock.getClass())) {
      return;
    }
    Proxies.Handler guarding =
        call ->
            call.name().equals("create")
                    && call.arguments().getFirst() instanceof GuardedBuffer whole
                ? new GuardedBuffer(
                    whole, call.argument(1, Long.class), call.argument(2, Long.class))
                : call.passTo(stock);
    try {
      Field factory = Nd4j.class.getDeclaredField("DATA_BUFFER_FACTORY_INSTANCE");
      factory.setAccessible(true);
      factory.set(null, Proxies.of(DataBufferFactory.class, stock, guarding));
    } catch (ReflectiveOperationException failure) {
      throw new RunFailedException(
          "this version of ND4J is not supported: use 1.0.0-M2.1", failure);
    }
  }

  /** Ends a refusal. */
  public void allow() {
    guard.refusal = null;
  }

  /** From now on every use fails with this message. */
  public void refuse(String message) {
    guard.refusal = message;
  }

  @Override
  public boolean closeable() {
    return false;
  }

  /** ND4J asks this before most work on an array. */
  @Override
  public boolean wasClosed() {
    guard.check();
    return false;
  }

  @Override
  public OpaqueDataBuffer getOpaqueDataBuffer() {
    guard.check();
    return super.getOpaqueDataBuffer();
  }

  @Override
  public Pointer addressPointer() {
    guard.check();
    return super.addressPointer();
  }

  @Override
  public Pointer pointer() {
    guard.check();
    return super.pointer();
  }
}
