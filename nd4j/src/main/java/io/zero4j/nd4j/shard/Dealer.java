package io.zero4j.nd4j.shard;

import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One rank's turns at an iterator that every rank reads in full. */
public final class Dealer<T> {
  private final Iterator<T> source;
  private final Function<Iterator<T>, Optional<T>> nextShare;
  private final Supplier<T> empty;
  private @Nullable T ahead;
  private boolean gapAhead;
  private boolean sawGap;
  private boolean sawRows;

  /** {@code nextShare} reads one turn, and returns this rank's rows of it. */
  public Dealer(
      Iterator<T> source, Function<Iterator<T>, Optional<T>> nextShare, Supplier<T> empty) {
    this.source = source;
    this.nextShare = nextShare;
    this.empty = empty;
  }

  public boolean hasNext() {
    Gaps.Listener listener = Gaps.listener().orElse(null);
    while (ahead == null) {
      if (gapAhead) {
        if (listener == null) {
          return true;
        }
        gapAhead = false;
        listener.gap();
      }
      if (!source.hasNext()) {
        if (listener != null && sawGap && !sawRows) {
          listener.nothingButGaps();
        }
        return false;
      }
      ahead = nextShare.apply(source).orElse(null);
      gapAhead = ahead == null;
      sawGap |= gapAhead;
      sawRows |= !gapAhead;
    }
    return true;
  }

  public T next() {
    if (!hasNext()) {
      throw new NoSuchElementException("the iterator has ended: reset it");
    }
    T batch = ahead != null ? ahead : empty.get();
    ahead = null;
    gapAhead = false;
    return batch;
  }

  /** Hears that the source was reset. */
  public void reset() {
    ahead = null;
    gapAhead = false;
    sawGap = false;
    sawRows = false;
  }
}
