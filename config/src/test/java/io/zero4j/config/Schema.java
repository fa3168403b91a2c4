package io.zero4j.config;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;
import java.util.TreeMap;

/** Writes {@code docs/config.schema.json}, for editors, from the table of keys. */
final class Schema {
  private static final ObjectMapper JSON = new ObjectMapper();

  private Schema() {}

  static String json() {
    ObjectNode root = JSON.createObjectNode();
    root.put("$schema", "http://json-schema.org/draft-07/schema#")
        .put("title", "A zero4j job or DeepSpeed config")
        .put("type", "object");
    for (Keys.Chapter chapter : Keys.CHAPTERS) {
      for (Key key : chapter.keys()) {
        if (key.isPattern()) {
          ObjectNode section =
              place(
                  root,
                  key.name().substring(0, key.name().lastIndexOf('.', key.name().indexOf('*'))));
          section.put("additionalProperties", true).remove("anyOf");
        } else {
          describe(place(root, key.name()), key);
          key.oldNames()
              .keySet()
              .forEach(old -> place(root, old).put("description", "An old name of " + key.name()));
        }
      }
    }
    return root.toPrettyString() + "\n";
  }

  /** Finds or makes the schema of a dotted key. */
  private static ObjectNode place(ObjectNode root, String name) {
    List<String> path = List.of(name.split("\\.", -1));
    ObjectNode place = root;
    for (int depth = 0; depth < path.size(); depth++) {
      if (depth > 0
          && Keys.STRICT_SECTIONS.contains(path.getFirst())
          && !place.has("additionalProperties")) {
        place.put("additionalProperties", false);
      }
      // A key that is also a section takes an object as well.
      place.remove("anyOf");
      place = place.withObjectProperty("properties").withObjectProperty(path.get(depth));
    }
    return place;
  }

  private static void describe(ObjectNode schema, Key key) {
    schema.put(
        "description",
        switch (key.support()) {
          case Key.Applied _ -> key.meaning() + " (" + key.kind().description() + ")";
          case Key.Ignored _ -> "Ignored: " + key.meaning();
          case Key.Unsupported _ -> "Refused when switched on: " + key.meaning();
        });
    if (!key.fallback().isMissingNode()) {
      schema.set("default", key.fallback());
    }
    if (!key.kind().schema().isEmpty() && !schema.has("properties")) {
      ArrayNode choices =
          schema
              .putArray("anyOf")
              .add(JSON.<ObjectNode>valueToTree(new TreeMap<>(key.kind().schema())));
      choices.addObject().putArray("enum").add("auto").addNull();
    }
  }
}
