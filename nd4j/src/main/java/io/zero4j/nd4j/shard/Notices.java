package io.zero4j.nd4j.shard;

import org.slf4j.LoggerFactory;
import org.slf4j.helpers.NOPLoggerFactory;

/** What a user must hear, even in a project that has no SLF4J provider. */
public final class Notices {
  private static final String NAME = "io.zero4j.nd4j";

  private Notices() {}

  /** Logs through SLF4J, or else through the JDK. */
  public static void warn(String message) {
    if (LoggerFactory.getILoggerFactory() instanceof NOPLoggerFactory) {
      System.getLogger(NAME).log(System.Logger.Level.WARNING, message);
    } else {
      LoggerFactory.getLogger(NAME).warn(message);
    }
  }
}
