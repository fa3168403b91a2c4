package io.zero4j.trainer.data;

import java.util.Arrays;

/** A run of ids in rows of {@code length}: row i is tokens iT to iT + T. */
public record Windows(Tokens stream, int length) implements Rows {
  private static final int OPENING_TOKENS = 16;

  @Override
  public long count() {
    return Math.max(0, stream.count() - 1) / length;
  }

  @Override
  public Row row(long index) {
    int[] ids = new int[length + 1];
    stream.read(index * length, ids);
    return new Row(ids);
  }

  @Override
  public int tokens(long index) {
    return length;
  }

  @Override
  public int[] opening(long index) {
    return Arrays.copyOf(row(index).ids(), Math.min(OPENING_TOKENS, Math.ceilDiv(length, 2)));
  }
}
