package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.zero4j.config.syntax.Hjson;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;

/**
 * A row of the table of keys.
 *
 * @param name dotted; a {@code *} stands for any keys below
 * @param fallback the default, or a missing node where there is none or it depends on other keys
 * @param oldNames other spellings, each with the translation of its value
 */
record Key(
    String name,
    ValueType kind,
    JsonNode fallback,
    String meaning,
    Support support,
    List<KeyCondition> needs,
    Map<String, UnaryOperator<JsonNode>> oldNames) {

  /** What zero4j does with a key whose needs are met. */
  sealed interface Support {}

  /** It is read and obeyed. */
  record Applied() implements Support {}

  /** It changes no result, and is ignored for the reason that its meaning gives. */
  record Ignored() implements Support {}

  /** It switches on the feature that its meaning names, which is refused. */
  record Unsupported(Predicate<JsonNode> isOn) implements Support {}

  static Key applied(String name, ValueType kind, String meaning) {
    return of(name, kind, meaning, new Applied());
  }

  static Key ignored(String name, ValueType kind, String reason) {
    return of(name, kind, reason, new Ignored());
  }

  /** A feature that any value but false switches on. */
  static Key unsupported(String name, ValueType kind, String feature) {
    return unsupported(name, kind, feature, value -> !value.isBoolean() || value.asBoolean());
  }

  static Key unsupported(String name, ValueType kind, String feature, Predicate<JsonNode> isOn) {
    return of(name, kind, feature, new Unsupported(isOn));
  }

  /** With a default, written as in a config. */
  Key orElse(String json) {
    return new Key(name, kind, Hjson.valueOrText(json).json(), meaning, support, needs, oldNames);
  }

  Key only(KeyCondition need) {
    List<KeyCondition> all = new ArrayList<>(needs);
    all.add(need);
    return new Key(name, kind, fallback, meaning, support, all, oldNames);
  }

  Key formerly(String oldName) {
    return formerly(oldName, UnaryOperator.identity());
  }

  Key formerly(String oldName, UnaryOperator<JsonNode> translation) {
    Map<String, UnaryOperator<JsonNode>> all = new LinkedHashMap<>(oldNames);
    all.put(oldName, translation);
    return new Key(name, kind, fallback, meaning, support, needs, all);
  }

  boolean isPattern() {
    return name.contains("*");
  }

  /** Whether this is a pattern that stands for {@code written}. */
  boolean covers(String written) {
    int star = name.indexOf('*');
    return star > 0
        && (written + ".").startsWith(name.substring(0, star))
        && written.endsWith(name.substring(star + 1));
  }

  private static Key of(String name, ValueType kind, String meaning, Support support) {
    return new Key(name, kind, MissingNode.getInstance(), meaning, support, List.of(), Map.of());
  }
}
