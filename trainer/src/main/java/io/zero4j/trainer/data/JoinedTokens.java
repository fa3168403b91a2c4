package io.zero4j.trainer.data;

import java.util.Arrays;
import java.util.List;

/** The ids of several files, end to end. */
final class JoinedTokens implements Tokens {
  private final List<Tokens> parts;

  /** Where each part starts, and then where the last ends. */
  private final long[] starts;

  /** Joins parts of which none is empty. */
  JoinedTokens(List<Tokens> parts) {
    this.parts = List.copyOf(parts);
    starts = new long[parts.size() + 1];
    for (int i = 0; i < parts.size(); i++) {
      starts[i + 1] = starts[i] + parts.get(i).count();
    }
  }

  @Override
  public long count() {
    return starts[parts.size()];
  }

  @Override
  public void read(long first, int[] into) {
    int found = Arrays.binarySearch(starts, first);
    int part = found < 0 ? -found - 2 : found;
    for (int done = 0; done < into.length; part++) {
      int[] some = new int[(int) Math.min(into.length - done, starts[part + 1] - first - done)];
      parts.get(part).read(first + done - starts[part], some);
      System.arraycopy(some, 0, into, done, some.length);
      done += some.length;
    }
  }

  @Override
  public void requireBelow(int vocabulary) {
    parts.forEach(part -> part.requireBelow(vocabulary));
  }

  @Override
  public void close() {
    parts.forEach(Tokens::close);
  }
}
