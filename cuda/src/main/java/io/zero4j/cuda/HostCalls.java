package io.zero4j.cuda;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.VarHandle;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs the host tasks of one stream. In a task's place the stream runs a kernel of one thread,
 * which posts the task's number in pinned memory and waits until our thread has run it and wiped
 * the number. So events and graphs treat a task like any other kernel.
 *
 * <p>No kernel is left waiting: after a failure tasks are answered without being run, and closing
 * releases whatever is still queued.
 */
final class HostCalls implements AutoCloseable {
  /** Each word has a cache line to itself. */
  private static final int WORD_STRIDE = 16;

  /** A graph's branch is not ordered against the stream that it was captured from. */
  private static final int EAGER = 0;

  private static final int REPLAYED = WORD_STRIDE;
  private static final int CLOSED = 2 * WORD_STRIDE;

  /** The words that a mailbox takes. */
  static final int WORDS = 3 * WORD_STRIDE;

  private static final VarHandle WORD = ValueLayout.JAVA_LONG.varHandle();
  private static final long SPIN_NANOS = 100_000;
  private static final long LONGEST_NAP_NANOS = 1_000_000;

  private final Buffer words;
  private final Watchdog watchdog;
  private final Map<Long, HostTask> tasks = new ConcurrentHashMap<>();
  private final Thread server;
  private long lastNumber;

  /** Serves {@code words}, which are {@link #WORDS} zeroed int64 of pinned memory. */
  HostCalls(String stream, Buffer words, Watchdog watchdog) {
    this.words = words;
    this.watchdog = watchdog;
    server = Thread.ofPlatform().name("zero4j-" + stream).daemon().unstarted(this::serve);
    server.start();
  }

  /** The kernel that stands for a task: once, or in every launch of a graph. */
  Launch enter(HostTask task, boolean replayed) {
    tasks.put(++lastNumber, task);
    return Kernel.of(HostCalls.class, "host_call.cu", "host_call")
        .launch(
            1, 1, words.slice(replayed ? REPLAYED : EAGER, 1), words.slice(CLOSED, 1), lastNumber);
  }

  private void serve() {
    long lastBusy = System.nanoTime();
    while (read(CLOSED) == 0) {
      boolean busy = answer(EAGER);
      if (answer(REPLAYED) || busy) {
        lastBusy = System.nanoTime();
      }
      long idle = System.nanoTime() - lastBusy;
      if (idle < SPIN_NANOS) {
        Thread.onSpinWait();
      } else {
        LockSupport.parkNanos(Math.min(idle / 1000, LONGEST_NAP_NANOS));
      }
    }
  }

  private boolean answer(int mailbox) {
    long number = read(mailbox);
    if (number == 0) {
      return false;
    }
    run(Objects.requireNonNull(mailbox == EAGER ? tasks.remove(number) : tasks.get(number)));
    write(mailbox, 0);
    return true;
  }

  private void run(HostTask task) {
    try {
      if (!watchdog.failed()) {
        task.run();
      }
    } catch (RunFailedException cause) {
      watchdog.fail(cause);
    } catch (RuntimeException | Error cause) {
      watchdog.fail(new RunFailedException(task.name() + " failed: " + cause, cause));
    }
  }

  private long read(int word) {
    return (long) WORD.getVolatile(words.segment(), (long) word * Long.BYTES);
  }

  private void write(int word, long value) {
    WORD.setVolatile(words.segment(), (long) word * Long.BYTES, value);
  }

  /** Returns once no task is running, so that the memory of the tasks may be freed. */
  @Override
  public void close() {
    write(CLOSED, 1);
    LockSupport.unpark(server);
    boolean interrupted = false;
    while (server.isAlive()) {
      try {
        server.join();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
