package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.file.OwnedFiles;
import io.zero4j.runtime.file.Replacement;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;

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
   * Returns if {@code file} can be saved with none of the user's in the way.
   *
   * @throws BadInputException with the obstacle, and {@code cure}
   */
  public static void requireSavable(Path file, String cure) {
    beside(file).requireReplaceable(List.of(file.toAbsolutePath()), cure);
    OwnedFiles.requireWritable(folderOf(file), cure);
  }

  /**
   * Writes a file, whole or not at all. One of the user's under that name is set aside.
   *
   * @throws BadInputException if it cannot be written
   */
  public static void save(Path file, String text) {
    try (Replacement files = beside(file).replace()) {
      files.write(file.getFileName().toString(), text.getBytes(StandardCharsets.UTF_8));
      files.commit(List.of());
    } catch (IOException e) {
      throw new BadInputException(
          "cannot write " + file + ": name a file in a folder that exists and is writable", e);
    }
  }

  /** An empty file, as {@code mktemp} leaves one, has nothing to lose. */
  private static OwnedFiles beside(Path file) {
    return new OwnedFiles(folderOf(file), unlisted -> unlisted.toFile().length() == 0);
  }

  private static Path folderOf(Path file) {
    Path whole = file.toAbsolutePath();
    return Objects.requireNonNullElse(whole.getParent(), whole);
  }
}
