package io.zero4j.trainer.data.jinja;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A template's tokens, in turn, with the white space around tags settled. */
final class JinjaLexer {
  private static final Pattern TAG = Pattern.compile("\\{([{%#])([-+]?)");
  private static final Pattern RAW = Pattern.compile("\\s*raw\\s*(-?)%}");
  private static final Pattern END_RAW = Pattern.compile("\\{%([-+]?)\\s*endraw\\s*([-+]?)%}");
  private static final Pattern END_COMMENT = Pattern.compile("([-+]?)#}");
  private static final Pattern END_TAG = Pattern.compile("([-+]?)([%}]})");
  private static final Pattern WORD =
      Pattern.compile(
          "[A-Za-z_]\\w*|(?<=\\.)\\d+|\\d+(\\.\\d+)?([eE][-+]?\\d+)?|\\*\\*|//|[=!<>]=|[-+*/%~|.,:<>=()\\[\\]{}]");

  /** Text outside tags, a string, a name, number or operator, and the template's end. */
  enum Type {
    TEXT,
    STRING,
    WORD,
    END
  }

  record Lexeme(Type type, String text, int line) {}

  private final String source;
  private final List<Lexeme> tokens = new ArrayList<>();
  private int at;
  private int line = 1;
  private int next;

  JinjaLexer(String template) {
    String lines = template.replace("\r\n", "\n").replace('\r', '\n');
    source = lines.endsWith("\n") ? lines.substring(0, lines.length() - 1) : lines;
    Matcher tag = TAG.matcher(source);
    while (tag.find(at)) {
      text(tag.start(), tag.group(2), !tag.group(1).equals("{"));
      moveTo(tag.end());
      Matcher raw = here(RAW);
      if (tag.group(1).equals("#")) {
        Matcher end = find(END_COMMENT);
        close(end.end(), end.group(1), true);
      } else if (tag.group(1).equals("%") && raw.lookingAt()) {
        close(raw.end(), raw.group(1), false);
        Matcher end = find(END_RAW);
        text(end.start(), end.group(1), true);
        close(end.end(), end.group(2), true);
      } else {
        add(Type.WORD, "{" + tag.group(1));
        words();
      }
    }
    text(source.length(), "", false);
    add(Type.END, "the end");
  }

  private void text(int end, String sign, boolean beforeBlock) {
    String text = source.substring(at, end);
    int lineStart = text.lastIndexOf('\n') + 1;
    boolean startsLine = lineStart > 0 || at == 0 || source.charAt(at - 1) == '\n';
    if (sign.equals("-")) {
      text = text.stripTrailing();
    } else if (sign.isEmpty() && beforeBlock && startsLine && text.substring(lineStart).isBlank()) {
      text = text.substring(0, lineStart);
    }
    if (!text.isEmpty()) {
      add(Type.TEXT, text);
    }
  }

  private void close(int end, String sign, boolean block) {
    moveTo(end);
    if (sign.equals("-")) {
      skipSpace();
    } else if (sign.isEmpty() && block && source.startsWith("\n", at)) {
      moveTo(at + 1);
    }
  }

  private void words() {
    int braces = 0;
    while (true) {
      skipSpace();
      Matcher end = here(END_TAG);
      Matcher word = here(WORD);
      if (braces == 0 && end.lookingAt()) {
        add(Type.WORD, end.group(2));
        close(end.end(), end.group(1), end.group(2).equals("%}"));
        return;
      } else if (word.lookingAt()) {
        braces += word.group().equals("{") ? 1 : word.group().equals("}") ? -1 : 0;
        add(Type.WORD, word.group());
        moveTo(word.end());
      } else if (source.startsWith("'", at) || source.startsWith("\"", at)) {
        string();
      } else {
        throw new JinjaException("a tag is not closed, or holds a stray character").at(line);
      }
    }
  }

  private void string() {
    StringBuilder text = new StringBuilder();
    int i = at + 1;
    try {
      while (source.charAt(i) != source.charAt(at)) {
        char first = source.charAt(i++);
        if (first != '\\') {
          text.append(first);
          continue;
        }
        char escape = source.charAt(i++);
        int digits = escape == 'x' ? 2 : escape == 'u' ? 4 : escape == 'U' ? 8 : 0;
        int simple = "nrtbfv0\\'\"".indexOf(escape);
        if (digits > 0) {
          text.appendCodePoint(HexFormat.fromHexDigits(source, i, i + digits));
          i += digits;
        } else if (simple >= 0) {
          text.append("\n\r\t\b\f\13\0\\'\"".charAt(simple));
        } else if (escape != '\n') {
          text.append(first).append(escape);
        }
      }
    } catch (IndexOutOfBoundsException | IllegalArgumentException e) {
      throw new JinjaException("a string is not closed, or has a broken escape").at(line);
    }
    add(Type.STRING, text.toString());
    moveTo(i + 1);
  }

  private Matcher here(Pattern pattern) {
    return pattern.matcher(source).useTransparentBounds(true).region(at, source.length());
  }

  private Matcher find(Pattern end) {
    Matcher found = here(end);
    if (!found.find()) {
      throw new JinjaException("a comment or raw block is not closed").at(line);
    }
    return found;
  }

  private void skipSpace() {
    while (at < source.length() && Character.isWhitespace(source.charAt(at))) {
      moveTo(at + 1);
    }
  }

  private void moveTo(int end) {
    for (; at < end; at++) {
      line += source.charAt(at) == '\n' ? 1 : 0;
    }
  }

  private void add(Type type, String text) {
    tokens.add(new Lexeme(type, text, line));
  }

  Lexeme peek() {
    return tokens.get(next);
  }

  Lexeme take() {
    if (peek().type == Type.END) {
      throw unexpected("more");
    }
    return tokens.get(next++);
  }

  /** Whether the token {@code ahead} of the next is one of these words. */
  boolean sees(int ahead, String... words) {
    Lexeme token = tokens.get(Math.min(next + ahead, tokens.size() - 1));
    return token.type == Type.WORD && Arrays.asList(words).contains(token.text);
  }

  boolean accept(String word) {
    boolean seen = sees(0, word);
    next += seen ? 1 : 0;
    return seen;
  }

  void expect(String word) {
    if (!accept(word)) {
      throw unexpected(word);
    }
  }

  boolean seesName() {
    return peek().type == Type.WORD && Character.isJavaIdentifierStart(peek().text.charAt(0));
  }

  boolean seesNumber() {
    return peek().type == Type.WORD && Character.isDigit(peek().text.charAt(0));
  }

  String name() {
    if (!seesName()) {
      throw unexpected("a name");
    }
    return take().text;
  }

  JinjaException unexpected(String wanted) {
    return new JinjaException("expected %s, but found %s".formatted(wanted, peek().text))
        .at(peek().line);
  }
}
