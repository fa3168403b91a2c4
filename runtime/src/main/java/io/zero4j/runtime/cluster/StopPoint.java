package io.zero4j.runtime.cluster;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.ControlChannel;
import org.jspecify.annotations.Nullable;

/**
 * The step after which a job stops early. Ranks hear of a signal at different times, or only one
 * does, so the point is the furthest step that any has begun. Until it is asked for, it costs no
 * communication. The ranks of one process share it.
 */
public final class StopPoint {
  private static final long NEVER = Long.MAX_VALUE;
  private static final long POLL_MILLIS = 20;

  private final @Nullable ControlClient client;
  private long begun;
  private long last = NEVER;
  private boolean pledged;

  /** For a job whose ranks are all in this process. */
  public StopPoint() {
    this(null);
  }

  StopPoint(@Nullable ControlClient client) {
    this.client = client;
  }

  /** Asks all ranks to stop, from any thread. */
  public void request() {
    if (client == null) {
      settle(pledge());
    } else {
      client.requestStop();
    }
  }

  /** Whether to run step number {@code step}. Every rank gets the same answer. */
  public synchronized boolean mayBegin(long step) {
    if (pledged && client != null) {
      awaitDecision(client);
    }
    begun = Math.max(begun, step <= last ? step : 0);
    return step <= last;
  }

  private void awaitDecision(ControlClient open) {
    try (ControlChannel.Wait wait = open.begin("the ranks to agree on their last step")) {
      while (last == NEVER) {
        wait.check();
        wait(POLL_MILLIS);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new RunFailedException("interrupted while stopping", e);
    }
  }

  /** The furthest step begun here. No other begins before {@link #settle}. */
  synchronized long pledge() {
    pledged = true;
    return begun;
  }

  synchronized void settle(long step) {
    last = Math.min(last, step);
    notifyAll();
  }
}
