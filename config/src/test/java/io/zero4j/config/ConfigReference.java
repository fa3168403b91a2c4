package io.zero4j.config;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;

/** Writes the key tables of {@code docs/config.md} from the table of keys. */
final class ConfigReference {
  static final String MARK =
      "<!-- The rest of this page is generated from the table of keys; see ConfigReferenceTest. -->";

  private ConfigReference() {}

  static String markdown() {
    StringBuilder page = new StringBuilder(MARK + "\n");
    for (Keys.Chapter chapter : Keys.CHAPTERS) {
      page.append("\n## ").append(chapter.title()).append('\n');
      table(
          page,
          chapter,
          Key.Applied.class,
          "| key | value | default | meaning |\n|---|---|---|---|",
          key ->
              String.join(
                  " | ",
                  name(key),
                  key.kind().description(),
                  fallback(key),
                  key.meaning() + needs(key, ". Only ")));
      table(
          page,
          chapter,
          Key.Unsupported.class,
          "| refused when switched on | feature |\n|---|---|",
          key -> name(key) + " | " + key.meaning() + needs(key, ". Refused only "));
      ignored(page, chapter);
    }
    return page.toString();
  }

  private static void table(
      StringBuilder page,
      Keys.Chapter chapter,
      Class<?> support,
      String header,
      Function<Key, String> row) {
    List<Key> keys =
        chapter.keys().stream().filter(key -> support.isInstance(key.support())).toList();
    if (!keys.isEmpty()) {
      page.append('\n').append(header).append('\n');
      keys.forEach(key -> page.append("| ").append(row.apply(key)).append(" |\n"));
    }
  }

  private static void ignored(StringBuilder page, Keys.Chapter chapter) {
    Map<String, String> byReason = new LinkedHashMap<>();
    for (Key key : chapter.keys()) {
      if (key.support() instanceof Key.Ignored) {
        byReason.merge(key.meaning(), name(key), (first, next) -> first + ", " + next);
      }
    }
    if (!byReason.isEmpty()) {
      page.append("\n| ignored | because |\n|---|---|\n");
      byReason.forEach((reason, names) -> page.append("| " + names + " | " + reason + " |\n"));
    }
  }

  private static String name(Key key) {
    String old = String.join("`, `", key.oldNames().keySet());
    return "`" + key.name() + "`" + (old.isEmpty() ? "" : " (also `" + old + "`)");
  }

  private static String fallback(Key key) {
    return key.fallback().isMissingNode() ? "" : "`" + key.fallback() + "`";
  }

  private static String needs(Key key, String lead) {
    String needs =
        key.needs().stream().map(KeyCondition::description).collect(Collectors.joining(", "));
    return needs.isEmpty() ? "" : lead + needs;
  }
}
