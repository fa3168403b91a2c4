package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.config.syntax.Hjson;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.DoublePredicate;
import java.util.function.Predicate;

/**
 * The values that a key takes.
 *
 * @param description ends the sentence "It must be"
 * @param schema as much of that as JSON Schema can tell an editor
 */
record ValueType(String description, Predicate<JsonNode> accepts, Map<String, Object> schema) {
  static final ValueType ANY = new ValueType("anything", _ -> true);
  static final ValueType FLAG =
      new ValueType("true or false", JsonNode::isBoolean, Map.of("type", "boolean"));
  static final ValueType TEXT =
      new ValueType("text", JsonNode::isTextual, Map.of("type", "string"));
  static final ValueType PATH = new ValueType("a path", ValueType::isPath, TEXT.schema);
  static final ValueType SIZE = whole(0, Long.MAX_VALUE);
  static final ValueType COUNT = whole(1, Integer.MAX_VALUE);
  static final ValueType WHOLE =
      new ValueType("a whole number", JsonNode::isIntegralNumber, Map.of("type", "integer"));
  static final ValueType NOT_NEGATIVE =
      number("a number from 0", x -> x >= 0 && x <= Float.MAX_VALUE);
  static final ValueType POSITIVE =
      number("a number above 0", x -> (float) x > 0 && x <= Float.MAX_VALUE);
  static final ValueType FRACTION = number("a number from 0 to 1", x -> x >= 0 && x <= 1);
  static final ValueType NAMES =
      new ValueType(
          "a list of names",
          list -> list.isArray() && list.valueStream().allMatch(JsonNode::isTextual),
          Map.of("type", "array"));
  static final ValueType TEXTS =
      new ValueType(
          "text or a list of texts",
          TEXT.accepts.or(NAMES.accepts),
          Map.of("type", List.of("string", "array")));

  ValueType(String description, Predicate<JsonNode> accepts) {
    this(description, accepts, Map.of());
  }

  static ValueType whole(long least, long most) {
    String limit =
        most == Long.MAX_VALUE ? "" : " to " + (most == Integer.MAX_VALUE ? "2^31-1" : most);
    return new ValueType(
        "a whole number from " + least + limit,
        value -> value.isIntegralNumber() && value.asLong() >= least && value.asLong() <= most,
        Map.of("type", "integer", "minimum", least, "maximum", most));
  }

  static ValueType number(String description, DoublePredicate inRange) {
    return new ValueType(
        description,
        value -> value.isNumber() && inRange.test(value.asDouble()),
        Map.of("type", "number"));
  }

  /** One of {@code names}, in any letter case. */
  static ValueType oneOf(String... names) {
    return new ValueType(
        (names.length == 1 ? "" : "one of ") + String.join(", ", names),
        value ->
            value.isTextual() && Arrays.stream(names).anyMatch(value.asText()::equalsIgnoreCase),
        Map.of("type", "string", "examples", List.of(names)));
  }

  /** What to tell the user about a value that is not accepted. */
  String objection(JsonNode value) {
    Charset names = Charset.forName(System.getProperty("native.encoding"), StandardCharsets.UTF_8);
    if (value.isTextual()
        && accepts.test(TextNode.valueOf("name"))
        && !names.newEncoder().canEncode(value.asText())) {
      return "this JVM can open only names in %s; start it with LC_ALL=C.UTF-8".formatted(names);
    }
    boolean quoted = value.isTextual() && accepts.test(Hjson.valueOrText(value.asText()).json());
    return Report.show(value)
        + (quoted
            ? " is text; write it without quotes"
            : " is not supported: it must be " + description);
  }

  private static boolean isPath(JsonNode value) {
    String text = value.asText();
    try {
      return value.isTextual() && !text.contains("${") && !Path.of(text).toString().isBlank();
    } catch (InvalidPathException e) {
      return false;
    }
  }
}
