package io.zero4j.runtime;

/** A run that cannot go on: a device error, a lost peer, ranks that disagree, endless overflow. */
public class RunFailedException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public RunFailedException(String message) {
    super(message);
  }

  public RunFailedException(String message, Throwable cause) {
    super(message, cause);
  }
}
