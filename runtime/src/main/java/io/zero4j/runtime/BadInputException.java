package io.zero4j.runtime;

/** A config, file or call that cannot be used. The message names the cause and the cure. */
public class BadInputException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public BadInputException(String message) {
    super(message);
  }

  public BadInputException(String message, Throwable cause) {
    super(message, cause);
  }
}
