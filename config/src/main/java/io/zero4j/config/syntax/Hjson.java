package io.zero4j.config.syntax;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.BooleanNode;
import com.fasterxml.jackson.databind.node.DoubleNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.LongNode;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.runtime.BadInputException;
import java.math.BigDecimal;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;

/**
 * Parses Hjson: JSON with comments, optional commas, optional quotes and optional outer braces.
 * Whole numbers become 64-bit integers however they are written. Unlike other Hjson readers it
 * refuses a repeated key, and unquoted text that is plainly a slip or a template's placeholder.
 */
public final class Hjson {
  public static final int MAX_SIZE = 1 << 20;
  public static final int MAX_DEPTH = 32;
  public static final int MAX_KEYS = 10_000;
  public static final int MAX_KEY_LENGTH = 200;

  private static final Pattern NUMBER =
      Pattern.compile("-?(0|[1-9]\\d{0,63})(\\.\\d{0,64})?([eE][-+]?\\d{1,4})?");
  private static final Pattern PLACEHOLDER = Pattern.compile("[$<%@].*|[A-Z]+_[A-Z\\d_]+");
  private static final String CURLY_QUOTES = "“”„‘’";

  private final Cursor in;
  private int keys;

  private Hjson(String source, String text) {
    if (text.length() > MAX_SIZE) {
      throw tooLarge(source);
    }
    in = new Cursor(source, text);
  }

  /**
   * Parses an object.
   *
   * @param source what messages call the text
   * @throws BadInputException with the line, if the text is not one object
   */
  public static SyntaxNode parse(String source, String text) {
    Hjson parser = new Hjson(source, text);
    Cursor in = parser.in;
    in.skipBlanksAndComments();
    if (in.peek() == Cursor.END) {
      throw new BadInputException(source + " is empty; a config is a JSON object, at least {}");
    }
    if (in.at("[")) {
      throw in.error(in.line(), "a config is an object in { }, not a list");
    }
    return parser.last(parser.object(in.take("{"), 1));
  }

  /** Parses a command line's value: JSON if it is that, else the text itself. */
  public static SyntaxNode valueOrText(String text) {
    String bare = text.strip();
    boolean structured = bare.startsWith("{") || bare.startsWith("[") || bare.startsWith("\"");
    SyntaxNode asText = new SyntaxNode(new Unquoted(text), 1, Map.of());
    if (!structured && literal(bare).isEmpty()) {
      return asText;
    }
    try {
      Hjson parser = new Hjson("", bare);
      return parser.last(parser.value(1));
    } catch (BadInputException notJson) {
      return asText;
    }
  }

  static BadInputException tooLarge(String source) {
    return new BadInputException(source + " is larger than a config may be, 1 MiB; is it one?");
  }

  private SyntaxNode last(SyntaxNode value) {
    in.skipBlanksAndComments();
    if (in.peek() != Cursor.END) {
      throw in.error(in.line(), "text follows the last }; remove it, or a } too many above it");
    }
    return value;
  }

  private SyntaxNode value(int depth) {
    int line = in.line();
    if (depth > MAX_DEPTH) {
      throw in.error(line, "values nest deeper than a config may, " + MAX_DEPTH + " levels");
    }
    if (in.at("{{")) {
      throw in.error(line, "{{ starts an unfilled placeholder; put a value in its place");
    }
    if (in.take("{")) {
      return object(true, depth);
    }
    JsonNode json = in.take("[") ? list(depth) : atQuote() ? TextNode.valueOf(in.quoted()) : bare();
    return new SyntaxNode(json, line, Map.of());
  }

  private SyntaxNode object(boolean braced, int depth) {
    int opened = in.line();
    ObjectNode json = JsonNodeFactory.instance.objectNode();
    Map<String, SyntaxNode> members = new LinkedHashMap<>();
    in.skipBlanksAndComments();
    while (braced ? !closes("{", "}", opened) : in.peek() != Cursor.END) {
      int line = in.line();
      String key = key();
      SyntaxNode value = value(depth + 1);
      SyntaxNode first = members.put(key, new SyntaxNode(value.json(), line, value.members()));
      if (first != null) {
        throw in.error(
            line, "duplicate key \"" + key + "\", first on line " + first.line() + "; keep one");
      }
      json.set(key, value.json());
      skipSeparator();
    }
    return new SyntaxNode(json, opened, Collections.unmodifiableMap(members));
  }

  private JsonNode list(int depth) {
    int opened = in.line();
    ArrayNode json = JsonNodeFactory.instance.arrayNode();
    in.skipBlanksAndComments();
    while (!closes("[", "]", opened)) {
      json.add(value(depth + 1).json());
      skipSeparator();
    }
    return json;
  }

  private boolean closes(String opening, String closing, int opened) {
    if (in.peek() == Cursor.END) {
      throw in.error(
          opened,
          "this %s is still open where the text ends, on line %s; add the missing %s"
              .formatted(opening, in.line(), closing));
    }
    return in.take(closing);
  }

  private void skipSeparator() {
    in.skipBlanksAndComments();
    in.take(",");
    in.skipBlanksAndComments();
  }

  /** Reads a key and its colon. */
  private String key() {
    int line = in.line();
    refuseCurlyQuote();
    if (atPunctuation()) {
      throw in.error(line, "found " + (char) in.peek() + " where a key belongs; remove it");
    }
    String key = atQuote() ? in.quoted() : in.until(() -> in.atBlank() || atPunctuation());
    if (++keys > MAX_KEYS || key.length() > MAX_KEY_LENGTH) {
      throw in.error(
          line,
          "a config may hold %s keys of %s characters at most".formatted(MAX_KEYS, MAX_KEY_LENGTH));
    }
    in.skipBlanksAndComments();
    if (!in.take(":")) {
      throw in.error(line, "no colon follows the key \"" + key + "\"; write \"key\": value");
    }
    in.skipBlanksAndComments();
    return key;
  }

  /** Reads a number, a constant, or unquoted text, which runs to the end of its line. */
  private JsonNode bare() {
    int line = in.line();
    refuseCurlyQuote();
    if (in.peek() == Cursor.END || atPunctuation()) {
      throw in.error(line, "a value is missing; write one, or remove its key or comma");
    }
    String start = in.until(() -> in.at(",") || in.at("}") || in.at("]") || in.atComment());
    Optional<JsonNode> literal = literal(start.replace('\u00a0', ' ').strip());
    if (literal.isPresent()) {
      return literal.get();
    }
    String text = (start + in.until(() -> false)).strip();
    String shown = text.length() > 60 ? text.substring(0, 60) + "..." : text;
    if (text.contains("\":")) {
      throw in.error(
          line,
          "found " + shown + " where a value belongs; a comma, a value or a bracket is missing");
    }
    if (text.endsWith(",") || PLACEHOLDER.matcher(text).matches()) {
      throw in.error(
          line,
          shown
              + " is an unfilled placeholder, or no JSON value; write a number, true, false or text in quotes");
    }
    return new Unquoted(text);
  }

  private static Optional<JsonNode> literal(String word) {
    return switch (word) {
      case "true" -> Optional.of(BooleanNode.TRUE);
      case "false" -> Optional.of(BooleanNode.FALSE);
      case "null" -> Optional.of(NullNode.instance);
      default -> NUMBER.matcher(word).matches() ? number(new BigDecimal(word)) : Optional.empty();
    };
  }

  private static Optional<JsonNode> number(BigDecimal exact) {
    double rounded = exact.doubleValue();
    if (Double.isInfinite(rounded)) {
      return Optional.empty();
    }
    boolean whole =
        exact.stripTrailingZeros().scale() <= 0 && exact.toBigInteger().bitLength() < Long.SIZE;
    return Optional.of(whole ? LongNode.valueOf(exact.longValue()) : DoubleNode.valueOf(rounded));
  }

  private boolean atQuote() {
    return in.at("\"") || in.at("'");
  }

  private boolean atPunctuation() {
    return "{}[],:".indexOf(in.peek()) >= 0;
  }

  private void refuseCurlyQuote() {
    if (CURLY_QUOTES.indexOf(in.peek()) >= 0) {
      throw in.error(in.line(), "found a curly quote; write straight ones, \"");
    }
  }
}
