package io.zero4j.runtime;

/**
 * A config, file or call that cannot be used. The message names the cause and the cure, so trying
 * again unchanged is of no use. The command line exits with 2 for it.
 */
public class BadInputException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** Makes one whose message is fit to show to a user. */
  public BadInputException(String message) {
    super(message);
  }

  /** Makes one whose message is whole without that of {@code cause}. */
  public BadInputException(String message, Throwable cause) {
    super(message, cause);
  }
}
