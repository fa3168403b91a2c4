package io.zero4j.nd4j.shard;

import java.util.List;
import org.slf4j.LoggerFactory;
import org.slf4j.helpers.NOPLoggerFactory;

/** What a user must hear, even in a project that has no SLF4J provider. */
public final class UserWarnings {
  private static final String NAME = "io.zero4j.nd4j";

  private UserWarnings() {}

  private static boolean hasNoProvider() {
    return LoggerFactory.getILoggerFactory() instanceof NOPLoggerFactory;
  }

  /** Repeats warnings that the engine has logged through SLF4J, if that has dropped them. */
  static void repeatIfUnheard(List<String> warnings) {
    if (hasNoProvider()) {
      warnings.forEach(UserWarnings::warn);
    }
  }

  /** Logs through SLF4J, or else through the JDK. */
  public static void warn(String message) {
    if (hasNoProvider()) {
      System.getLogger(NAME).log(System.Logger.Level.WARNING, message);
    } else {
      LoggerFactory.getLogger(NAME).warn(message);
    }
  }
}
