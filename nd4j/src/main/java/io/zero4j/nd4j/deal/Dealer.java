package io.zero4j.nd4j.deal;

import io.zero4j.engine.Rank;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One rank's turns at an iterator that every rank reads in full. */
public final class Dealer<T> implements Iterator<T> {
  private final Iterator<T> source;
  private final Function<Iterator<T>, Optional<T>> nextShare;
  private final Supplier<T> empty;
  private Order order = Order.START;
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
  public Dealer(
      Iterator<T> source,
      Function<Iterator<T>, Optional<T>> nextShare,
      Supplier<T> empty,
      Rank rank) {
    this.source = rank.count() > 1 ? notingOrder(source) : source;
    this.nextShare = nextShare;
    this.empty = empty;
  }

  private Iterator<T> notingOrder(Iterator<T> batches) {
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        return batches.hasNext();
      }

      @Override
      public T next() {
        T batch = batches.next();
        order = order.then(batch);
        return batch;
      }
    };
  }

  @Override
  public boolean hasNext() {
    Gaps.Listener listener = Gaps.listener().orElse(null);
    while (ahead == null) {
      if (gapAhead) {
        if (listener == null) {
          return true;
        }
        gapAhead = false;
        order.publish();
        listener.gap();
      }
      if (!source.hasNext()) {
        order.nextTurn().publish();
        if (listener != null && sawGap && !sawRows) {
          listener.nothingButGaps();
        }
        return false;
      }
      ahead = nextShare.apply(source).orElse(null);
      order = order.nextTurn();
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
    order.publish();
    return batch;
  }

  /** Hears that the source was reset. */
  public void reset() {
    order = Order.START;
    ahead = null;
    gapAhead = false;
    sawGap = false;
    sawRows = false;
  }
}
