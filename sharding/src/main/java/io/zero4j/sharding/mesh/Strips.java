package io.zero4j.sharding.mesh;

import java.util.List;

/**
 * Some elements of a tensor: the same ranges of each of its rows. A block of a matrix's rows is one
 * range of a single long row. The names of its components are part of the checkpoint format.
 *
 * @param bounds the start and the end of each range within a row, ascending
 */
public record Strips(long rows, long rowElements, List<Long> bounds) {
  /** Hears of elements that are neighbours both among the strips and in the tensor. */
  @FunctionalInterface
  public interface RunVisitor {
    void visit(long inStrips, long inTensor, long count);
  }

  /** All of a tensor. */
  public static Strips all(long elements) {
    return new Strips(1, elements, List.of(0L, elements));
  }

  public long elements() {
    return rows * inRowBefore(rowElements);
  }

  /** How many of its elements come before an index of the tensor. */
  public long before(long inTensor) {
    return inTensor == 0
        ? 0
        : inTensor / rowElements * inRowBefore(rowElements) + inRowBefore(inTensor % rowElements);
  }

  private long inRowBefore(long column) {
    long count = 0;
    for (int i = 0; i < bounds.size(); i += 2) {
      count += Math.clamp(column, bounds.get(i), bounds.get(i + 1)) - bounds.get(i);
    }
    return count;
  }

  /** Visits {@code count} of its elements from {@code first} on, or as many as it has, in order. */
  public void forEachRun(long first, long count, RunVisitor visitor) {
    long width = inRowBefore(rowElements);
    long end = Math.min(first + count, rows * width);
    for (long at = first; at < end; ) {
      long skipped = at % width;
      int range = 0;
      for (; skipped >= bounds.get(range + 1) - bounds.get(range); range += 2) {
        skipped -= bounds.get(range + 1) - bounds.get(range);
      }
      long start = bounds.get(range) + skipped;
      long length = Math.min(end - at, bounds.get(range + 1) - start);
      visitor.visit(at, at / width * rowElements + start, length);
      at += length;
    }
  }
}
