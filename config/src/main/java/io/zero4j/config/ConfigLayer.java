package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.config.syntax.Hjson;
import io.zero4j.config.syntax.SyntaxNode;
import io.zero4j.config.syntax.TextFile;
import io.zero4j.config.syntax.Unquoted;
import io.zero4j.config.syntax.Yaml;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.Predicate;

/** The leaves of one file, of one text, or of all assignments together. */
public final class ConfigLayer {
  private static final Path WORKING_FOLDER = Path.of("");

  private final Map<String, Entry> entries = new LinkedHashMap<>();

  private final boolean assigned;
  private boolean ownSection;
  private boolean knownKey;

  private ConfigLayer(boolean assigned) {
    this.assigned = assigned;
  }

  /** Reads a file, whose paths are relative to its folder. */
  public static ConfigLayer read(Path file) {
    String name = file.toString();
    String text = TextFile.read(file);
    boolean yaml = name.toLowerCase(Locale.ROOT).matches("(?s).*\\.ya?ml");
    Path folder = Objects.requireNonNullElse(file.getParent(), WORKING_FOLDER);
    return of(yaml ? Yaml.parse(name, text) : Hjson.parse(name, text), new Origin(name, 1, folder));
  }

  /** Parses a text, whose paths are relative to the working folder. */
  public static ConfigLayer parse(String text) {
    Origin origin = new Origin("config text", 1, WORKING_FOLDER);
    return of(Hjson.parse(origin.source(), text), origin);
  }

  /**
   * Reads {@code KEY=VALUE} words, of which the last for a key wins.
   *
   * @param source what messages call them
   */
  public static ConfigLayer assign(String source, List<String> assignments) {
    ConfigLayer layer = new ConfigLayer(true);
    Origin origin = new Origin(source, 0, WORKING_FOLDER);
    for (String assignment : assignments) {
      String[] parts = assignment.split("=", 2);
      if (parts.length < 2 || parts[0].isBlank()) {
        throw new BadInputException(
            source + " " + assignment + ": write KEY=VALUE, as in zero_optimization.stage=3");
      }
      layer.add(parts[0].strip(), Hjson.valueOrText(parts[1]), origin);
    }
    return layer;
  }

  Collection<Entry> entries() {
    return entries.values();
  }

  /** Whether it was written for zero4j, so that no key of it can be another program's. */
  boolean isOwn() {
    return assigned || ownSection;
  }

  /** Whether it could be a config of DeepSpeed's at all. */
  boolean hasKnownKey() {
    return knownKey;
  }

  boolean has(String key) {
    return entries.containsKey(key);
  }

  private static ConfigLayer of(SyntaxNode root, Origin origin) {
    ConfigLayer layer = new ConfigLayer(false);
    root.members().forEach((key, node) -> layer.add(key, node, origin));
    return layer;
  }

  private void add(String key, SyntaxNode written, Origin source) {
    SyntaxNode node = reading(key, written);
    if (!node.members().isEmpty()) {
      node.members().forEach((name, member) -> add(key + "." + name, member, source));
      return;
    }
    boolean fromFile = source.line() > 0;
    Origin origin = fromFile ? source.at(node.line()) : source;
    Entry first = entries.remove(key);
    if (first != null && fromFile) {
      throw new BadInputException(
          "%s: duplicate key %s, first on line %s; keep one"
              .formatted(origin, key, first.origin().line()));
    }
    entries.put(key, new Entry(key, node.json(), origin));
    ownSection |= UnknownKeys.isInOwnSection(key);
    knownKey |= Keys.isSection(key.split("\\.", 2)[0]) || Keys.find(key).isPresent();
  }

  /** What a word such as {@code True} or {@code off} stands for, unless its key takes text. */
  private static SyntaxNode reading(String key, SyntaxNode written) {
    if (!(written.json() instanceof Unquoted text)) {
      return written;
    }
    Predicate<JsonNode> accepts = Keys.find(key).map(Key::kind).orElse(ValueType.ANY).accepts();
    return text.reading()
        .filter(node -> node.json().isNull() || accepts.test(node.json()) || !accepts.test(text))
        .map(node -> new SyntaxNode(node.json(), written.line(), node.members()))
        .orElse(written);
  }
}
