package io.zero4j.trainer.data.jinja;

/** A template is malformed, fails, or passes a limit. */
public final class JinjaException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final boolean located;

  JinjaException(String fault) {
    this(fault, false);
  }

  private JinjaException(String fault, boolean located) {
    super(fault);
    this.located = located;
  }

  /** With the line of the template, unless an inner statement has given its own. */
  JinjaException at(int line) {
    return located ? this : new JinjaException(getMessage() + ", on its line " + line, true);
  }
}
