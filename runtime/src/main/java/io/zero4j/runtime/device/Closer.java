package io.zero4j.runtime.device;

import java.util.ArrayDeque;
import java.util.Deque;

/** Frees things in the reverse order of their making, and goes on when one of them throws. */
public final class Closer implements AutoCloseable {
  private final Deque<Runnable> actions = new ArrayDeque<>();

  public void add(Runnable action) {
    actions.push(action);
  }

  @Override
  public void close() {
    RuntimeException first = null;
    while (!actions.isEmpty()) {
      try {
        actions.pop().run();
      } catch (RuntimeException failure) {
        if (first == null) {
          first = failure;
        } else {
          first.addSuppressed(failure);
        }
      }
    }
    if (first != null) {
      throw first;
    }
  }
}
