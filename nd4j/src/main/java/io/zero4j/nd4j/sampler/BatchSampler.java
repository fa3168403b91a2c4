package io.zero4j.nd4j.sampler;

import io.zero4j.engine.Rank;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One rank's turns at an iterator that every rank reads in full. */
public final class BatchSampler<T> implements Iterator<T> {
  private final Iterator<T> source;
  private final Function<Iterator<T>, Optional<T>> nextShare;
  private final Supplier<T> empty;
  private final Object identity;
  private final SourceCheck check;
  private SourcePosition position = SourcePosition.START;
  private boolean augmented;
  private boolean own;
  private @Nullable T ahead;
  private boolean gapAhead;
  private boolean sawGap;
  private boolean sawRows;

  /**
   * Starts before the first turn.
   *
   * @param nextShare reads one turn, and returns this rank's rows of it
   * @param empty makes the batch of a turn without rows
   */
  public BatchSampler(
      Iterator<T> source,
      Function<Iterator<T>, Optional<T>> nextShare,
      Supplier<T> empty,
      Rank rank) {
    this.source = rank.count() > 1 ? checksummed(source) : source;
    this.nextShare = nextShare;
    this.empty = empty;
    identity = source;
    check = SourceCheck.of(rank);
    check.reached(identity, position);
  }

  /** Lets the values in the ranks' sources differ. */
  public void allowAugmentation() {
    augmented = true;
  }

  /** Lets the ranks' sources differ altogether. They must still not be the same. */
  public BatchSampler<T> ofOwnData() {
    own = true;
    return this;
  }

  private Iterator<T> checksummed(Iterator<T> batches) {
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        return batches.hasNext();
      }

      @Override
      public T next() {
        T batch = batches.next();
        position = own ? position : position.then(batch, augmented);
        return batch;
      }
    };
  }

  @Override
  public boolean hasNext() {
    while (ahead == null) {
      if (gapAhead) {
        EmptyBatches.Listener listener = EmptyBatches.listener().orElse(null);
        if (listener == null) {
          return true;
        }
        gapAhead = false;
        check.reached(identity, position);
        listener.gap();
      }
      if (!source.hasNext()) {
        check.ended(identity, position.nextTurn());
        if (sawGap && !sawRows) {
          EmptyBatches.listener().ifPresent(EmptyBatches.Listener::nothingButGaps);
        }
        return false;
      }
      ahead = nextShare.apply(source).orElse(null);
      position = own ? position : position.nextTurn();
      gapAhead = ahead == null;
      sawGap |= gapAhead;
      sawRows |= !gapAhead;
    }
    return true;
  }

  @Override
  public T next() {
    if (!hasNext()) {
      throw new NoSuchElementException("the iterator has ended: reset it");
    }
    T batch = ahead != null ? ahead : empty.get();
    ahead = null;
    gapAhead = false;
    check.reached(identity, position);
    return batch;
  }

  /** Hears that the source was reset. */
  public void reset() {
    position = SourcePosition.START;
    ahead = null;
    gapAhead = false;
    sawGap = false;
    sawRows = false;
  }
}
