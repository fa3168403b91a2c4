package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/**
 * What a config will do.
 *
 * @param rows one for each leaf key of each layer, and for each required key that is missing
 * @param warnings at most one line, with the ignored keys that a user may have counted on
 * @param notes the batch arithmetic, and the defaults that decide results
 */
public record Report(List<Row> rows, List<String> warnings, List<String> notes) {
  /** What becomes of a key. */
  public enum Effect {
    APPLIED,
    /** It was {@code "auto"}. */
    RESOLVED,
    IGNORED,
    REFUSED;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /**
   * One key, as it was spelt.
   *
   * @param value as written, or what {@code "auto"} became
   * @param reason never empty if the key is ignored or refused
   * @param origin empty if the key is missing
   */
  public record Row(
      String key, JsonNode value, Effect effect, String reason, Optional<Origin> origin) {}

  public List<Row> refused() {
    return rows.stream().filter(row -> row.effect() == Effect.REFUSED).toList();
  }

  /**
   * Passes if nothing is refused.
   *
   * @throws BadInputException with every refused key, its file and its line
   */
  public void requireAccepted() {
    List<Row> refused = refused();
    if (refused.isEmpty()) {
      return;
    }
    StringBuilder message = new StringBuilder("the config is refused:");
    for (Row row : refused) {
      String where = row.origin().map(origin -> origin + ": ").orElse("");
      message.append("\n  ").append(where).append(row.key()).append(": ").append(row.reason());
    }
    throw new BadInputException(message.toString());
  }

  /** A value as JSON, cut to fit in a line. */
  public static String show(JsonNode value) {
    String json = value.isNumber() || value.isBoolean() ? value.asText() : value.toString();
    return json.length() > 60 ? json.substring(0, 57) + "..." : json;
  }
}
