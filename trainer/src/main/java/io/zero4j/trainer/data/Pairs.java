package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass.Sample;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.stream.LongStream;

/**
 * A row for each prompt and completion, padded or cut on the right. Only the completion counts.
 *
 * @param index for each record, where in {@code tokens} its completion starts and ends
 */
record Pairs(Tokens tokens, MemorySegment index, int length) implements Rows {
  private static final ValueLayout.OfLong POSITION =
      ValueLayout.JAVA_LONG.withOrder(ByteOrder.BIG_ENDIAN);

  @Override
  public long count() {
    return index.byteSize() / (2 * Long.BYTES);
  }

  @Override
  public Sample read(long row) {
    int[] ids = first(row, Math.min(length + 1L, size(row)));
    int[] targets = new int[length];
    long prompt = promptSize(row);
    Arrays.setAll(targets, i -> i + 1 >= prompt && i + 1 < ids.length ? ids[i + 1] : UNCOUNTED);
    return new Sample(Arrays.copyOf(ids, length), targets);
  }

  @Override
  public int[] opening(long row) {
    return first(row, Math.clamp(promptSize(row), 1, length));
  }

  /** The rows that lose their end. */
  long cut() {
    return LongStream.range(0, count()).filter(row -> size(row) > length + 1L).count();
  }

  /** The rows that lose all of their completion. */
  long emptied() {
    return LongStream.range(0, count()).filter(row -> promptSize(row) > length).count();
  }

  private int[] first(long row, long count) {
    int[] ids = new int[(int) count];
    tokens.read(start(row), ids);
    return ids;
  }

  private long start(long row) {
    return row == 0 ? 0 : index.getAtIndex(POSITION, 2 * row - 1);
  }

  private long promptSize(long row) {
    return index.getAtIndex(POSITION, 2 * row) - start(row);
  }

  private long size(long row) {
    return start(row + 1) - start(row);
  }
}
