package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;

/** A {@code config.json} that is written in the job, under {@code model.config}. */
final class InlineModel {
  private InlineModel() {}

  static JsonNode json(Values values) {
    ObjectNode root = JsonNodeFactory.instance.objectNode();
    for (Setting setting : values.under(Job.INLINE)) {
      List<String> path = List.of(setting.name().substring(Job.INLINE.length()).split("\\.", -1));
      ObjectNode parent = root;
      for (String name : path.subList(0, path.size() - 1)) {
        parent = parent.get(name) instanceof ObjectNode child ? child : parent.putObject(name);
      }
      parent.set(path.getLast(), setting.value().deepCopy());
    }
    return root;
  }

  static void ignoreUnusedKeys(Values values) {
    for (Setting setting : values.under(Job.INLINE)) {
      if (values.context().unusedModelKeys().stream()
          .anyMatch(key -> (setting.name() + ".").startsWith(Job.INLINE + key + "."))) {
        values.ignore(setting.name(), "it has no effect on training, and is only exported");
      }
    }
  }
}
