package io.zero4j.runtime;

import io.zero4j.runtime.check.AccessChecker;
import io.zero4j.runtime.host.Conversions;
import java.lang.foreign.MemorySegment;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A run of elements in device or host memory. A buffer is an immutable view that owns nothing: its
 * memory lasts until its engine is closed, and holds a unit's values only while that unit is
 * leased. Reads and writes are not synchronized.
 */
public final class Buffer {
  private final Region region;
  private final long offsetBytes;
  private final long elements;
  private final DataType type;

  @Internal
  public Buffer(Region region, long offsetBytes, long elements, DataType type) {
    this.region = region;
    this.offsetBytes = offsetBytes;
    this.elements = elements;
    this.type = type;
  }

  /** Views host memory that the caller owns. */
  @Internal
  public static Buffer wrap(MemorySegment memory, DataType type) {
    Region region = new Region();
    region.bind(memory, true);
    return new Buffer(region, 0, memory.byteSize() / type.bytes(), type);
  }

  /** The type of every element. */
  public DataType type() {
    return type;
  }

  /** The number of elements. */
  public long elements() {
    return elements;
  }

  /** The size of all elements together. */
  public long bytes() {
    return elements * type.bytes();
  }

  /**
   * Where the first element is: on a GPU, a device pointer in the primary context.
   *
   * @throws IllegalStateException if the memory has been freed
   */
  public long address() {
    AccessChecker.access(this, 0, elements, false);
    return region.address() + offsetBytes;
  }

  /** Whether {@link #segment}, {@link #read} and {@link #write} can be used. */
  public boolean isOnHost() {
    return region.onHost();
  }

  /**
   * The elements as host memory.
   *
   * @throws IllegalStateException if they are on a GPU, or have been freed
   */
  public MemorySegment segment() {
    return AccessChecker.restrict(this, region.segment().asSlice(offsetBytes, bytes()));
  }

  /**
   * A view of the {@code count} elements from {@code first} on.
   *
   * @throws IndexOutOfBoundsException if they are not all in this buffer
   */
  public Buffer slice(long first, long count) {
    Objects.checkFromIndexSize(first, count, elements);
    return new Buffer(region, offsetBytes + first * type.bytes(), count, type);
  }

  /**
   * Widens {@code count} fp32, bf16 or fp16 elements of host memory into an array.
   *
   * @param first the index in this buffer
   * @param at the index in the array
   * @throws IllegalStateException if the elements are on a GPU, or have been freed
   * @throws IndexOutOfBoundsException if they are not all in this buffer
   */
  public void read(long first, float[] into, int at, int count) {
    AccessChecker.access(this, first, count, false);
    Conversions.widen(type, region.segment(), byteOffset(first, count), into, at, count);
  }

  /**
   * Rounds {@code count} values to nearest even into fp32, bf16 or fp16 elements of host memory.
   *
   * @param first the index in this buffer
   * @param at the index in the array
   * @throws IllegalStateException if the elements are on a GPU, or have been freed
   * @throws IndexOutOfBoundsException if they are not all in this buffer
   */
  public void write(long first, float[] from, int at, int count) {
    AccessChecker.access(this, first, count, true);
    Conversions.narrow(type, region.segment(), byteOffset(first, count), from, at, count);
  }

  /** The same bytes as elements of another type. */
  @Internal
  public Buffer as(DataType other) {
    return new Buffer(region, offsetBytes, bytes() / other.bytes(), other);
  }

  @Internal
  public Region region() {
    return region;
  }

  /** The distance from the start of {@link #region}, which is aligned to 256 bytes. */
  @Internal
  public long offsetBytes() {
    return offsetBytes;
  }

  private long byteOffset(long first, int count) {
    return offsetBytes + Objects.checkFromIndexSize(first, count, elements) * type.bytes();
  }

  /** Buffers are equal when they view the same memory in the same way. */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Buffer that
        && region == that.region
        && offsetBytes == that.offsetBytes
        && elements == that.elements
        && type == that.type;
  }

  @Override
  public int hashCode() {
    return Objects.hash(region, offsetBytes, elements, type);
  }

  @Override
  public String toString() {
    return type + "[" + elements + "] at byte " + offsetBytes;
  }
}
