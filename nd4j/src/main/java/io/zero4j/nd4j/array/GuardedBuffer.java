package io.zero4j.nd4j.array;

import io.zero4j.runtime.BadInputException;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.indexer.FloatIndexer;
import org.bytedeco.javacpp.indexer.Indexer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.cpu.nativecpu.buffer.FloatBuffer;
import org.nd4j.nativeblas.OpaqueDataBuffer;

/** A buffer over an engine's memory that refuses, in Java, to be used while it is not on lease. */
public final class GuardedBuffer extends FloatBuffer {
  private static final long serialVersionUID = 1;

  private @Nullable String refusal;

  public GuardedBuffer(long address, long elements) {
    FloatPointer memory = Flat.pointer(address, elements);
    super(memory, FloatIndexer.create(memory), elements);
  }

  public void allow() {
    refusal = null;
    released = false;
  }

  /** From now on every use fails; most with this message, and the rest with ND4J's own. */
  public void refuse(String message) {
    refusal = message;
    released = true;
  }

  private void check() {
    if (refusal != null) {
      throw new BadInputException(refusal);
    }
  }

  @Override
  public boolean closeable() {
    return false;
  }

  /** ND4J asks this before most work on an array or on a view of it. */
  @Override
  public boolean wasClosed() {
    check();
    return false;
  }

  @Override
  public OpaqueDataBuffer getOpaqueDataBuffer() {
    check();
    return super.getOpaqueDataBuffer();
  }

  @Override
  public Pointer addressPointer() {
    check();
    return super.addressPointer();
  }

  @Override
  public Pointer pointer() {
    check();
    return super.pointer();
  }

  @Override
  public Indexer indexer() {
    check();
    return super.indexer();
  }

  @Override
  public double getDouble(long index) {
    check();
    return super.getDouble(index);
  }

  @Override
  public float getFloat(long index) {
    check();
    return super.getFloat(index);
  }
}
