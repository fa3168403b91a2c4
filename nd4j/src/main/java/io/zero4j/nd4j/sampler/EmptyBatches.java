package io.zero4j.nd4j.sampler;

import java.util.Optional;
import java.util.function.BooleanSupplier;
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

  private record Skipping(BooleanSupplier looping) implements Listener {
    @Override
    public void gap() {}

    @Override
    public boolean isInLoop() {
      return looping.getAsBoolean();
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

  /** Hides gaps from a loop that tells nobody when it throws, for as long as it runs. */
  public static void skipWhile(BooleanSupplier looping) {
    tell(new Skipping(looping));
  }

  /** Runs a loop that sees no gaps. */
  public static <T> T skippedIn(Supplier<T> loop) {
    Listener before = LISTENER.get();
    tell(() -> {});
    try {
      return loop.get();
    } finally {
      tell(before);
    }
  }
}
