package io.zero4j.trainer.launch;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.PrintWriter;
import java.io.StringWriter;

/** How a command ends badly: its exit status, and what it tells the user. */
public record Failure(int status, String message) {
  public static final int RUN_FAILED = 1;
  public static final int BAD_INPUT = 2;

  /** As a shell reports SIGTERM, for a job that saved and stopped before its last step. */
  public static final int TERMINATED = 128 + 15;

  private static final int HUNG_UP = 128 + 1;
  private static final int INTERRUPTED = 128 + 2;

  static boolean isStop(int status) {
    return status == TERMINATED || status == INTERRUPTED || status == HUNG_UP;
  }

  /** Only a fault of ours, which no user can mend, comes with its stack trace. */
  public static Failure of(Throwable thrown) {
    String message = String.valueOf(thrown.getMessage());
    return switch (thrown) {
      case BadInputException _ -> new Failure(BAD_INPUT, message);
      case RunFailedException _ -> new Failure(RUN_FAILED, message);
      default -> {
        StringWriter trace = new StringWriter();
        thrown.printStackTrace(new PrintWriter(trace));
        yield new Failure(RUN_FAILED, "unexpected failure: " + trace.toString().strip());
      }
    };
  }

  /** An exception that {@link #of} turns back into this failure. */
  RuntimeException toException() {
    return status == BAD_INPUT ? new BadInputException(message) : new RunFailedException(message);
  }
}
