package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Optional;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * An entry under its key's present name.
 *
 * @param value translated, if the entry has an old spelling
 * @param layer the number of its file, from 0
 * @param laterAuto a later {@code "auto"} that took this value
 */
record Setting(String name, JsonNode value, Entry entry, int layer, @Nullable Entry laterAuto) {
  static Setting of(Entry entry, int layer) {
    // A section may be an old spelling too: "zero_optimization": true.
    boolean section = Keys.isSection(entry.key()) && !entry.value().isBoolean();
    Key key = section ? null : Keys.find(entry.key()).orElse(null);
    UnaryOperator<JsonNode> translation = key == null ? null : key.oldNames().get(entry.key());
    return key == null || translation == null
        ? new Setting(entry.key(), entry.value(), entry, layer, null)
        : new Setting(key.name(), translation.apply(entry.value()), entry, layer, null);
  }

  /** Whether it leaves the value open. For recomputation, "auto" is a value of its own. */
  boolean isAuto() {
    return value.isTextual()
        && value.asText().equals("auto")
        && !name.startsWith(Job.INLINE)
        && !name.equals(Recomputation.KEY);
  }

  /** Whether it takes back earlier values, so that the default applies. */
  boolean isNull() {
    return value.isNull() && !name.startsWith(Job.INLINE);
  }

  boolean isEmptySection() {
    return value.isObject() && (Keys.isSection(name) || name.equals("model.config"));
  }

  boolean hasValue() {
    return !isAuto() && !isNull() && !isEmptySection();
  }

  Setting takenBy(Entry auto) {
    return new Setting(name, value, entry, layer, auto);
  }

  /** The key that it sets. */
  Optional<Key> key() {
    return Keys.find(name).filter(key -> key.isPattern() || key.name().equals(name));
  }

  /** Whether it gives a value to something that is neither a key nor a section. */
  boolean isUnknown() {
    return !isNull() && key().isEmpty() && !Keys.isSection(name) && !isEmptySection();
  }

  /** Why it is refused wherever it runs, given the layer that holds it. */
  Optional<String> fault(ConfigLayer holder) {
    Optional<Key> key = key();
    if (key.isPresent()) {
      ValueType kind = key.get().kind();
      return !hasValue() || kind.accepts().test(value)
          ? Optional.empty()
          : Optional.of(kind.objection(value));
    }
    if (isNull() || isEmptySection()) {
      return Optional.empty();
    }
    if (Keys.isSection(name)) {
      return Optional.of(
          "this is a section, so it must be an object in { }, not "
              + Report.show(value)
              + TrainerNames.advice(name).map(advice -> "; " + advice).orElse(""));
    }
    String parent = name.substring(0, Math.max(0, name.lastIndexOf('.')));
    Optional<Key> leaf = Keys.find(parent).filter(_ -> !Keys.isSection(parent));
    if (leaf.isPresent()) {
      return Optional.of(parent + " is no section: it must be " + leaf.get().kind().description());
    }
    return UnknownKeys.fault(this, holder);
  }
}
