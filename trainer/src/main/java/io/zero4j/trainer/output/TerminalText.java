package io.zero4j.trainer.output;

/** Generated text on its way to a terminal. */
public final class TerminalText {
  private TerminalText() {}

  /** With nothing that a terminal would obey, but for new lines and tabs. */
  public static String inert(String text) {
    return text.replaceAll("[\\p{Cc}&&[^\\n\\t]]", "?");
  }
}
