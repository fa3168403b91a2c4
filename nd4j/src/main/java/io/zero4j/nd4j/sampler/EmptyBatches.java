package io.zero4j.nd4j.sampler;

import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The turns in which a rank's share of a batch has no rows. A dealt iterator yields an empty batch
 * for each, unless the loop on this thread cannot take one and has asked to be told instead.
 */
public final class EmptyBatches {
  /** Hears of gaps in place of a loop. */
  public interface Listener {
    /** Hears of one turn without rows. */
    void gap();

    /** Hears that an iterator has ended without giving this rank a row. */
    default void nothingButGaps() {}

    /** Whether the loop that it hears for is running. */
    default boolean isInLoop() {
      return true;
    }
  }

  private record Skipping(Class<?> looper) implements Listener {
    @Override
    public void gap() {}

    @Override
    public boolean isInLoop() {
      return StackWalker.getInstance()
          .walk(frames -> frames.anyMatch(frame -> frame.getClassName().equals(looper.getName())));
    }
  }

  private static final ThreadLocal<@Nullable Listener> LISTENER = new ThreadLocal<>();

  private EmptyBatches() {}

  /** This thread's listener. */
  public static Optional<Listener> listener() {
    return Optional.ofNullable(LISTENER.get()).filter(Listener::isInLoop);
  }

  /** Sets this thread's listener; null for none. */
  public static void tell(@Nullable Listener listener) {
    LISTENER.set(listener);
  }

  /** Hides gaps from every loop on this thread, until another listener is set. */
  public static void skip() {
    tell(() -> {});
  }

  /** Hides gaps from the loops of a class that tells nobody when one of them throws. */
  public static void skipWithin(Class<?> looper) {
    tell(new Skipping(looper));
  }

  /** Runs a loop that sees no gaps. */
  public static <T> T skippedIn(Supplier<T> loop) {
    Listener before = LISTENER.get();
    skip();
    try {
      return loop.get();
    } finally {
      tell(before);
    }
  }
}
