package io.zero4j.trainer.data;

import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.BitSet;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * A row for each record, cut on the right. Each token says itself whether it counts, as in {@link
 * Row}, so a record may count in any number of places.
 */
record RecordRows(TokenCache.Entry entry, Tokens stream, int length) implements Rows {
  private static final ValueLayout.OfLong END =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.BIG_ENDIAN);

  @Override
  public long count() {
    return entry.index().byteSize() / Long.BYTES;
  }

  @Override
  public Row row(long index) {
    return entry
        .file()
        .read(
            () -> {
              int[] ids = new int[(int) Math.min(length + 1L, size(index))];
              stream.read(start(index), ids);
              return new Row(ids);
            });
  }

  @Override
  public int tokens(long index) {
    return (int) Math.min(length, size(index));
  }

  @Override
  public int[] opening(long index) {
    Row row = row(index);
    return Arrays.copyOf(row.ids(), Math.min(row.firstCounted(), length));
  }

  /** The ids with which some run of counted tokens ends, before any row is cut. */
  IntStream lastCounted() {
    BitSet ids = new BitSet();
    RecordRows whole = new RecordRows(entry, stream, Integer.MAX_VALUE);
    for (long index = 0; index < count(); index++) {
      Row row = whole.row(index);
      for (int at = 1; at < row.marked().length; at++) {
        if (row.counts(at) && !row.counts(at + 1)) {
          ids.set(row.marked()[at]);
        }
      }
    }
    return ids.stream();
  }

  /** The rows that lose their end. */
  LongStream cut() {
    return LongStream.range(0, count()).filter(index -> size(index) > length + 1L);
  }

  /** The {@code length} at which no row is cut. */
  long fittingLength() {
    return LongStream.range(0, count()).map(index -> size(index) - 1).max().orElse(0);
  }

  private long start(long index) {
    return index == 0 ? 0 : entry.index().getAtIndex(END, index - 1);
  }

  private long size(long index) {
    return start(index + 1) - start(index);
  }
}
