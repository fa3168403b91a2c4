package io.zero4j.config.syntax;

import io.zero4j.runtime.BadInputException;
import java.util.function.BooleanSupplier;

/** A position in a text that knows its line, and reads what lies between the punctuation. */
final class Cursor {
  static final int END = -1;

  private static final char BYTE_ORDER_MARK = 0xfeff;

  private final String source;
  private final String text;
  private int position;
  private int line = 1;

  Cursor(String source, String text) {
    this.source = source;
    this.text = text.replace("\r\n", "\n").replace('\r', '\n');
  }

  int line() {
    return line;
  }

  int peek() {
    return position < text.length() ? text.charAt(position) : END;
  }

  boolean at(String prefix) {
    return text.startsWith(prefix, position);
  }

  boolean atComment() {
    return at("#") || at("//") || at("/*");
  }

  boolean atBlank() {
    int c = peek();
    return c != END
        && (Character.isWhitespace(c) || Character.isSpaceChar(c) || c == BYTE_ORDER_MARK);
  }

  /** Moves past {@code prefix}, which holds no line break, if it comes next. */
  boolean take(String prefix) {
    boolean found = at(prefix);
    position += found ? prefix.length() : 0;
    return found;
  }

  void skipBlanksAndComments() {
    while (atBlank() || atComment()) {
      int opened = line;
      if (take("/*")) {
        while (!take("*/")) {
          if (peek() == END) {
            throw error(opened, "this comment is never closed; add */");
          }
          advance();
        }
      } else if (atComment()) {
        while (peek() != END && peek() != '\n') {
          advance();
        }
      } else {
        advance();
      }
    }
  }

  /** Reads up to the end of the line, or until {@code stop} holds. */
  String until(BooleanSupplier stop) {
    StringBuilder read = new StringBuilder();
    while (peek() != END && peek() != '\n' && !stop.getAsBoolean()) {
      read.append(character());
    }
    return read.toString();
  }

  /** Reads the string whose opening quote comes next. */
  String quoted() {
    if (at("'''")) {
      return multiline();
    }
    char quote = advance();
    StringBuilder read = new StringBuilder();
    while (peek() != quote) {
      if (peek() == END || peek() == '\n') {
        throw error(line, "this string is never closed; add " + quote);
      }
      read.append(take("\\") ? escaped() : character());
    }
    advance();
    return read.toString();
  }

  BadInputException error(int where, String problem) {
    return new BadInputException(source + " line " + where + ": " + problem);
  }

  private String multiline() {
    int opened = line;
    take("'''");
    StringBuilder read = new StringBuilder();
    while (!take("'''")) {
      if (peek() == END) {
        throw error(opened, "this string is never closed; add '''");
      }
      read.append(character());
    }
    return read.toString().stripIndent().strip();
  }

  private char escaped() {
    int index = "\"'\\/bfnrt".indexOf(peek());
    if (index >= 0) {
      advance();
      return "\"'\\/\b\f\n\r\t".charAt(index);
    }
    String digits =
        take("u") ? text.substring(position, Math.min(text.length(), position + 4)) : "";
    if (!digits.matches("\\p{XDigit}{4}")) {
      throw error(line, "a backslash starts no known escape; write \\\\ for one, or / in a path");
    }
    take(digits);
    return (char) Integer.parseInt(digits, 16);
  }

  private char character() {
    char c = advance();
    if (Character.isISOControl(c) && c != '\t' && c != '\n') {
      throw error(line, "it holds the control character U+%04X; remove it".formatted((int) c));
    }
    return c;
  }

  private char advance() {
    char c = text.charAt(position++);
    line += c == '\n' ? 1 : 0;
    return c;
  }
}
