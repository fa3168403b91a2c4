package io.zero4j.engine.config;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.NullNode;
import io.zero4j.engine.config.Report.Effect;
import io.zero4j.engine.config.Report.Row;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;

/** Writes the report: by the table of keys, for each key on which resolving passed no verdict. */
final class Verdicts {
  private static final String OFF = "it switches nothing on";
  private static final String EMPTY = "it is empty";

  private final Values values;
  private final Map<String, Row> decided;

  Verdicts(Values values, Map<String, Row> decided) {
    this.values = values;
    this.decided = decided;
  }

  static Row row(Entry entry, Effect effect, String reason) {
    return new Row(entry.key(), entry.value(), effect, reason, Optional.of(entry.origin()));
  }

  static Row of(Merged.Loser loser) {
    return row(
        loser.setting().entry(), loser.clash() ? Effect.REFUSED : Effect.IGNORED, loser.reason());
  }

  Report report(List<String> notes) {
    Map<String, Row> rows = new LinkedHashMap<>();
    for (Setting setting : values.merged().history()) {
      rows.put(
          setting.entry().key(), row(setting.entry(), Effect.IGNORED, "a later file replaces it"));
    }
    values.merged().losers().forEach(loser -> rows.put(loser.setting().entry().key(), of(loser)));
    Map<String, List<String>> ignored = new LinkedHashMap<>();
    for (Setting setting : values.settings()) {
      Row row = Objects.requireNonNullElseGet(decided.get(setting.name()), () -> judge(setting));
      rows.put(row.key(), row);
      Entry auto = setting.laterAuto();
      if (auto != null && row.effect() != Effect.REFUSED) {
        rows.put(auto.key(), taken(row, auto));
      }
      if (row.effect() == Effect.IGNORED && !Set.of(OFF, EMPTY).contains(row.reason())) {
        ignored.computeIfAbsent(row.reason(), _ -> new ArrayList<>()).add(row.key());
      }
    }
    values.faults().refused().forEach(row -> rows.put(row.key(), row));
    List<String> warnings = new ArrayList<>();
    ignored.forEach(
        (reason, keys) -> warnings.add("ignored " + String.join(", ", keys) + ": " + reason));
    return new Report(List.copyOf(rows.values()), List.copyOf(warnings), List.copyOf(notes));
  }

  private static Row taken(Row earlier, Entry auto) {
    boolean applied = earlier.effect() == Effect.APPLIED;
    return new Row(
        auto.key(),
        earlier.value(),
        applied ? Effect.RESOLVED : earlier.effect(),
        applied ? "from " + earlier.origin().orElseThrow() : earlier.reason(),
        Optional.of(auto.origin()));
  }

  private Row judge(Setting setting) {
    Entry entry = setting.entry();
    if (setting.isNull() && tookBack(setting)) {
      return row(entry, Effect.APPLIED, "it takes back the earlier value");
    }
    if (setting.isNull() || setting.isEmptySection()) {
      return row(entry, Effect.IGNORED, EMPTY);
    }
    Key key = setting.key().orElse(null);
    if (key == null) {
      String hint =
          Spelling.likely(setting.name()).map(known -> "; did you mean " + known + "?").orElse("");
      return row(entry, Effect.IGNORED, "not a key of zero4j or DeepSpeed" + hint);
    }
    if (key.support() instanceof Key.Unsupported(Predicate<JsonNode> isOn)
        && (setting.isAuto() || !isOn.test(setting.value()))) {
      return row(entry, Effect.IGNORED, OFF);
    }
    Optional<Need> unmet = values.unmet(key);
    if (unmet.isPresent()) {
      return row(entry, Effect.IGNORED, "it has an effect only " + unmet.get().description());
    }
    return switch (key.support()) {
      case Key.Ignored _ -> row(entry, Effect.IGNORED, key.meaning());
      case Key.Unsupported _ ->
          row(
              entry,
              Effect.REFUSED,
              key.meaning() + " is not supported; switch it off or remove it");
      case Key.Applied _ -> setting.isAuto() ? resolved(setting) : row(entry, Effect.APPLIED, "");
    };
  }

  private Row resolved(Setting setting) {
    JsonNode value = values.get(setting.name());
    boolean open = value.isMissingNode();
    String reason = open ? "nothing here gives it a value" : "";
    return new Row(
        setting.entry().key(),
        open ? NullNode.instance : value,
        Effect.RESOLVED,
        reason,
        Optional.of(setting.entry().origin()));
  }

  private boolean tookBack(Setting setting) {
    return values.merged().losers().stream()
        .anyMatch(loser -> (loser.setting().name() + ".").startsWith(setting.name() + "."));
  }
}
