package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass.Sample;
import java.util.Arrays;

/** A run of ids in rows of {@code length}: row i is tokens iT to iT + T. */
public record Windows(Tokens tokens, int length) implements Rows {
  private static final int OPENING_TOKENS = 16;

  @Override
  public long count() {
    return Math.max(0, tokens.count() - 1) / length;
  }

  @Override
  public Sample read(long index) {
    int[] ids = new int[length + 1];
    tokens.read(index * length, ids);
    return new Sample(Arrays.copyOf(ids, length), Arrays.copyOfRange(ids, 1, length + 1));
  }

  @Override
  public int[] opening(long index) {
    return Arrays.copyOf(read(index).inputs(), Math.min(OPENING_TOKENS, Math.ceilDiv(length, 2)));
  }
}
