package io.zero4j.config.syntax;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.runtime.BadInputException;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import org.snakeyaml.engine.v2.api.LoadSettings;
import org.snakeyaml.engine.v2.api.lowlevel.Parse;
import org.snakeyaml.engine.v2.events.AliasEvent;
import org.snakeyaml.engine.v2.events.CollectionStartEvent;
import org.snakeyaml.engine.v2.events.Event;
import org.snakeyaml.engine.v2.events.NodeEvent;
import org.snakeyaml.engine.v2.events.ScalarEvent;
import org.snakeyaml.engine.v2.exceptions.Mark;
import org.snakeyaml.engine.v2.exceptions.MarkedYamlEngineException;
import org.snakeyaml.engine.v2.exceptions.YamlEngineException;

/**
 * Reads YAML as data, with anchors and merge keys, within the limits of {@link Hjson}. It builds
 * the values from the parser's events, so no tag can make an object and no alias can exceed the
 * limits.
 */
public final class Yaml {
  private static final Pattern NUMBER =
      Pattern.compile("[-+]?(\\d[\\d_]*(\\.\\d*)?|\\.\\d+)([eE][-+]?\\d+)?");
  private static final String MERGE = "<<";

  /** A value that aliases may repeat, and how many values it consists of. */
  private record Anchored(SyntaxNode node, int values) {}

  private final String source;
  private final Iterator<Event> events;
  private final Map<String, Anchored> anchors = new HashMap<>();
  private int values;
  private int line = 1;

  private Yaml(String source, String text) {
    this.source = source;
    events =
        new Parse(LoadSettings.builder().setBufferSize(text.length() + 1).build())
            .parseString(text)
            .iterator();
  }

  /**
   * Parses one document, which is a mapping.
   *
   * @throws BadInputException with the line of the fault
   */
  public static SyntaxNode parse(String source, String text) {
    if (text.length() > Hjson.MAX_SIZE) {
      throw Hjson.tooLarge(source);
    }
    Yaml yaml = new Yaml(source, text.startsWith("\ufeff") ? text.substring(1) : text);
    try {
      return yaml.document();
    } catch (MarkedYamlEngineException e) {
      yaml.line = e.getProblemMark().map(Mark::getLine).orElse(0) + 1;
      throw yaml.error(e.getProblem() + "; correct the YAML");
    } catch (YamlEngineException | IllegalArgumentException e) {
      throw yaml.error(e.getMessage() + "; correct the YAML");
    }
  }

  private SyntaxNode document() {
    next();
    if (next().getEventId() != Event.ID.DocumentStart) {
      throw error("it is empty; write the settings as key: value");
    }
    SyntaxNode root = value(next(), 0);
    if (!root.json().isObject()) {
      throw error("a config is a mapping; write the settings as key: value");
    }
    next();
    if (next().getEventId() != Event.ID.StreamEnd) {
      throw error("a second document starts here; keep one");
    }
    return root;
  }

  private Event next() {
    Event event = events.next();
    event.getStartMark().ifPresent(mark -> line = mark.getLine() + 1);
    return event;
  }

  private SyntaxNode value(Event event, int depth) {
    if (depth > Hjson.MAX_DEPTH) {
      throw error("values nest deeper than a config may, " + Hjson.MAX_DEPTH + " levels");
    }
    if (event instanceof AliasEvent alias) {
      Anchored anchored = anchors.get(alias.getAlias().getValue());
      if (anchored == null) {
        throw error(
            "*"
                + alias.getAlias()
                + " names no anchor above it; put text that starts with * in quotes");
      }
      count(anchored.values);
      return anchored.node;
    }
    int before = values;
    count(1);
    SyntaxNode node =
        switch (event) {
          case ScalarEvent scalar when scalar.getTag().isEmpty() ->
              new SyntaxNode(scalar(scalar), line, Map.of());
          case CollectionStartEvent start when start.getTag().isEmpty() ->
              start.getEventId() == Event.ID.MappingStart ? mapping(depth) : sequence(depth);
          default ->
              throw error(
                  "tags are not supported; write a plain value, and put text that starts with ! in quotes");
        };
    ((NodeEvent) event)
        .getAnchor()
        .ifPresent(anchor -> anchors.put(anchor.getValue(), new Anchored(node, values - before)));
    return node;
  }

  private void count(int more) {
    values += more;
    if (values > Hjson.MAX_KEYS) {
      throw error("a config may hold " + Hjson.MAX_KEYS + " values at most");
    }
  }

  private SyntaxNode sequence(int depth) {
    int start = line;
    ArrayNode list = JsonNodeFactory.instance.arrayNode();
    for (Event event = next(); event.getEventId() != Event.ID.SequenceEnd; event = next()) {
      list.add(value(event, depth + 1).json());
    }
    return new SyntaxNode(list, start, Map.of());
  }

  private SyntaxNode mapping(int depth) {
    int start = line;
    Map<String, SyntaxNode> members = new LinkedHashMap<>();
    for (Event event = next(); event.getEventId() != Event.ID.MappingEnd; event = next()) {
      if (!(event instanceof ScalarEvent key) || key.getValue().length() > Hjson.MAX_KEY_LENGTH) {
        throw error(
            "a key must be a name of at most "
                + Hjson.MAX_KEY_LENGTH
                + " characters; fill in any placeholder");
      }
      SyntaxNode first = members.get(key.getValue());
      if (first != null) {
        throw error(
            "duplicate key %s, first on line %s; keep one".formatted(key.getValue(), first.line()));
      }
      int keyLine = line;
      SyntaxNode value = value(next(), depth + 1);
      members.put(key.getValue(), new SyntaxNode(value.json(), keyLine, value.members()));
    }
    SyntaxNode merged = members.remove(MERGE);
    if (merged != null) {
      if (!merged.json().isObject()) {
        line = merged.line();
        throw error(MERGE + " takes one mapping; name one anchor");
      }
      merged.members().forEach(members::putIfAbsent);
    }
    ObjectNode object = JsonNodeFactory.instance.objectNode();
    members.forEach((name, member) -> object.set(name, member.json()));
    return new SyntaxNode(object, start, members);
  }

  private static JsonNode scalar(ScalarEvent event) {
    String text = event.getValue();
    if (!event.isPlain() || text.length() > Hjson.MAX_KEY_LENGTH) {
      return TextNode.valueOf(text);
    }
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "true" -> JsonNodeFactory.instance.booleanNode(true);
      case "false" -> JsonNodeFactory.instance.booleanNode(false);
      case "null", "~", "" -> NullNode.instance;
      default -> number(text).orElseGet(() -> new Unquoted(text));
    };
  }

  /** Numbers come out as in JSON configs, so that 5e8 is a whole number. */
  static Optional<JsonNode> number(String text) {
    if (text.length() > Hjson.MAX_KEY_LENGTH || !NUMBER.matcher(text).matches()) {
      return Optional.empty();
    }
    String json =
        text.replace("_", "")
            .replaceFirst("^\\+", "")
            .replaceFirst("^(-?)\\.", "$10.")
            .replaceFirst("\\.(?!\\d)", "");
    return Optional.of(Hjson.valueOrText(json).json()).filter(JsonNode::isNumber);
  }

  /** A list or mapping in brackets, if the text is one. */
  static Optional<SyntaxNode> flow(String text) {
    try {
      Map<String, SyntaxNode> members = parse("", "value: " + text).members();
      return members.size() == 1 ? Optional.ofNullable(members.get("value")) : Optional.empty();
    } catch (BadInputException notYaml) {
      return Optional.empty();
    }
  }

  private BadInputException error(String fault) {
    return new BadInputException(source + " line " + line + ": " + fault);
  }
}
