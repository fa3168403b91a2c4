package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One kernel launch. A launch of no blocks does nothing.
 *
 * @param sharedBytes dynamic shared memory for each block
 * @param arguments a {@link Buffer}, {@link Counters} or null for each pointer; otherwise {@code
 *     Integer}, {@code Long}, {@code Float}, {@code Double} or {@link TensorMap}, exactly as the
 *     kernel declares them
 */
public record Launch(
    Kernel kernel,
    int blocksX,
    int blocksY,
    int threads,
    int sharedBytes,
    List<@Nullable Object> arguments) {
  /** Words by which a kernel's blocks share out work. It finds them zero, and leaves them so. */
  public enum Counters {
    OF_STREAM;

    public static final int WORDS = 1024;
  }

  public Launch withBlocksY(long blocks) {
    return new Launch(kernel, blocksX, Math.toIntExact(blocks), threads, sharedBytes, arguments);
  }

  public Launch withSharedBytes(int bytes) {
    return new Launch(kernel, blocksX, blocksY, threads, bytes, arguments);
  }

  /** The widest pack, of at most {@code most} elements, on which every buffer starts and ends. */
  public static int packWidth(int most, @Nullable Buffer... buffers) {
    long bits = most;
    for (Buffer buffer : buffers) {
      if (buffer != null) {
        bits |= buffer.elements() | (buffer.offsetBytes() / buffer.type().bytes());
      }
    }
    return (int) Long.lowestOneBit(bits);
  }
}
