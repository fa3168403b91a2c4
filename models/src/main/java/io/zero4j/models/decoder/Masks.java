package io.zero4j.models.decoder;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Counted;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.DropoutMask;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import org.jspecify.annotations.Nullable;

/** The dropout masks of a pass. Each has a key for each sequence, and the host writes those. */
final class Masks {
  /** A block's masks. Each is null where nothing is dropped. */
  record OfBlock(
      @Nullable DropoutMask weights, @Nullable DropoutMask attention, @Nullable DropoutMask mlp) {
    static final OfBlock NONE = new OfBlock(null, null, null);
  }

  private static final int PER_BLOCK = 3;

  private final Architecture.Dropouts rates;
  private final int batch;
  private final Buffer keys;

  /** Masks whose keys are {@code keys}: INT64, as many as {@link #keyCount}. */
  Masks(Architecture.Dropouts rates, int batch, Buffer keys) {
    this.rates = rates;
    this.batch = batch;
    this.keys = keys;
  }

  static long keyCount(Architecture architecture, int batch) {
    boolean none = architecture.dropouts().equals(new Architecture.Dropouts(0, 0, 0));
    return none ? 0 : (1 + (long) PER_BLOCK * architecture.sizes().layers()) * stride(batch);
  }

  /** Each mask's keys start on 16 bytes, as cuDNN wants. */
  private static long stride(int batch) {
    return Sizes.roundUp(batch, 2);
  }

  @Nullable DropoutMask embedding() {
    return mask(0, rates.embedding());
  }

  OfBlock ofBlock(int index) {
    int first = 1 + PER_BLOCK * index;
    return new OfBlock(
        mask(first, rates.attention()),
        mask(first + 1, rates.residual()),
        mask(first + 2, rates.residual()));
  }

  private @Nullable DropoutMask mask(int number, float rate) {
    return rate == 0 ? null : new DropoutMask(rate, keys.slice(number * stride(batch), batch));
  }

  /** Writes all keys to host memory, for the run's samples from {@code firstSample} on. */
  void write(MemorySegment into, long seed, long firstSample) {
    long ofRun = Counted.key(seed, "dropout");
    for (long i = 0; i < keys.elements(); i++) {
      long ofMask = Counted.bits(ofRun, i / stride(batch));
      into.setAtIndex(
          ValueLayout.JAVA_LONG, i, Counted.bits(ofMask, firstSample + i % stride(batch)));
    }
  }
}
