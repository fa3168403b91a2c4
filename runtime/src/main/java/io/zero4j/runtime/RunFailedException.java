package io.zero4j.runtime;

/**
 * A run that cannot go on: a device error, a lost peer, ranks that disagree, endless overflow.
 * Close the engine, and start all ranks again from a checkpoint. The command line exits with 1 for
 * it.
 */
public class RunFailedException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** Makes one whose message is fit to show to a user. */
  public RunFailedException(String message) {
    super(message);
  }

  /** Makes one whose message is whole without that of {@code cause}. */
  public RunFailedException(String message, Throwable cause) {
    super(message, cause);
  }
}
