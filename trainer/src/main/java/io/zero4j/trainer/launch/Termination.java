package io.zero4j.trainer.launch;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * What the command line does on SIGTERM, SIGHUP or Ctrl-C. The JVM then runs its shutdown hooks and
 * ends, so ours asks the job to stop and holds the JVM until the command has returned.
 */
public final class Termination {
  private static final AtomicReference<@Nullable Runnable> ACTION = new AtomicReference<>();
  private static final CompletableFuture<Integer> STATUS = new CompletableFuture<>();

  private static volatile boolean requested;

  private Termination() {}

  /** Runs a command, and ends the JVM with its status. */
  public static void exitAfter(IntSupplier command) {
    Runtime.getRuntime().addShutdownHook(new Thread(Termination::hold, "zero4j-termination"));
    try {
      STATUS.complete(command.getAsInt());
    } finally {
      STATUS.complete(Failure.RUN_FAILED);
    }
    System.exit(STATUS.join());
  }

  /** From now on a signal runs {@code stop}. Before, it ends the process at once. */
  public static void onSignal(Runnable stop) {
    ACTION.set(stop);
  }

  /** Whether a signal has come. */
  public static boolean isRequested() {
    return requested;
  }

  /** Has no deadline of its own, since each wait of the command has one. */
  private static void hold() {
    Runnable stop = ACTION.get();
    if (stop != null && !STATUS.isDone()) {
      requested = true;
      if (RankProcesses.child().isEmpty()) {
        System.err.println(
            "zero4j: stopping after this step, with a checkpoint. SIGKILL ends the job at once.");
      }
      stop.run();
      int status = STATUS.join();
      // A job that did stop ends with the JVM's own status, which tells the signal.
      if (!Failure.isStop(status)) {
        Runtime.getRuntime().halt(status);
      }
    }
  }
}
