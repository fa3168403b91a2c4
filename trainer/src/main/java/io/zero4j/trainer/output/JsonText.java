package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** Spells maps, lists and records as JSON for people, and saves text. */
public final class JsonText {
  private static final ObjectMapper MAPPER = new ObjectMapper();

  private JsonText() {}

  public static String of(Object value) {
    return MAPPER.valueToTree(value).toPrettyString() + "\n";
  }

  /** An object with a section for each dotted part of the keys. */
  public static String nested(Map<String, ?> dotted) {
    ObjectNode root = MAPPER.createObjectNode();
    dotted.forEach(
        (key, value) -> {
          List<String> path = List.of(key.split("\\.", -1));
          ObjectNode parent = root;
          for (String name : path.subList(0, path.size() - 1)) {
            parent = parent.withObjectProperty(name);
          }
          parent.set(path.getLast(), MAPPER.valueToTree(value));
        });
    return of(root);
  }

  /**
   * Writes a file that the user named.
   *
   * @throws BadInputException if it cannot be written
   */
  public static void save(Path file, String text) {
    try {
      Files.writeString(file, text);
    } catch (IOException e) {
      throw new BadInputException(
          "cannot write " + file + ": name a file in a folder that exists and is writable", e);
    }
  }
}
