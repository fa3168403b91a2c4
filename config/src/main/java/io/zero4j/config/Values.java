package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.BooleanNode;
import com.fasterxml.jackson.databind.node.DoubleNode;
import com.fasterxml.jackson.databind.node.LongNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import com.fasterxml.jackson.databind.node.NullNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.config.Report.Effect;
import io.zero4j.config.Report.Row;
import io.zero4j.runtime.host.UserHome;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * A merged config while it is resolved: it answers for each key, and collects the verdicts. A key
 * that is refused or means nothing reads as its default, so that resolving goes on and finds every
 * refusal in one pass.
 */
final class Values {
  private final MergedConfig merged;
  private final Context context;
  private final Map<String, JsonNode> filled = new HashMap<>();
  private final Map<String, Row> verdicts = new LinkedHashMap<>();
  private final List<String> notes = new ArrayList<>();

  Values(MergedConfig merged, Context context) {
    this.merged = merged;
    this.context = context;
    for (Setting setting : settings()) {
      setting
          .fault(merged.layers().get(setting.layer()))
          .or(() -> UnknownKeys.lostHyperparameter(setting, merged, context))
          .ifPresent(fault -> refuse(setting.name(), fault));
    }
    // The params of an unsupported type would only bury the refusal that matters.
    for (String section : List.of("optimizer", "scheduler")) {
      if (isRefused(section + ".type")) {
        under(section + ".params.")
            .forEach(
                param ->
                    decide(
                        param.name(),
                        Effect.IGNORED,
                        "it belongs to the " + section + " that is refused"));
      }
    }
  }

  Context context() {
    return context;
  }

  MergedConfig merged() {
    return merged;
  }

  Collection<Setting> settings() {
    return merged.settings().values();
  }

  List<Setting> under(String prefix) {
    return settings().stream().filter(setting -> setting.name().startsWith(prefix)).toList();
  }

  /**
   * The valid value that the config holds, whether it has an effect or not; else a missing node.
   */
  JsonNode written(String name) {
    Setting setting = merged.settings().get(name);
    return setting != null && setting.hasValue() && !verdicts.containsKey(name)
        ? setting.value()
        : MissingNode.getInstance();
  }

  /** Whether the config holds a value that is in force. */
  boolean has(String name) {
    return !written(name).isMissingNode() && unmet(Keys.get(name)).isEmpty();
  }

  /** Whether the key is {@code "auto"} with no earlier value to take. */
  boolean isAuto(String name) {
    Setting setting = merged.settings().get(name);
    return setting != null && setting.isAuto() && unmet(Keys.get(name)).isEmpty();
  }

  /** The number of the file that gave a key its value. */
  int layer(String name) {
    return Objects.requireNonNull(merged.settings().get(name)).layer();
  }

  boolean isRefused(String name) {
    Row verdict = verdicts.get(name);
    return verdict != null && verdict.effect() == Effect.REFUSED;
  }

  /** The value in force, or what was filled in, or the default, or a missing node. */
  JsonNode get(String name) {
    return has(name) ? written(name) : filled.getOrDefault(name, Keys.get(name).fallback());
  }

  boolean flag(String name) {
    return get(name).asBoolean();
  }

  long whole(String name) {
    return get(name).asLong();
  }

  int count(String name) {
    return get(name).asInt();
  }

  OptionalInt countIfAny(String name) {
    return has(name) ? OptionalInt.of(count(name)) : OptionalInt.empty();
  }

  double number(String name) {
    return get(name).asDouble();
  }

  /** A choice among names, in lower case; empty if there is none. */
  String word(String name) {
    return get(name).asText().toLowerCase(Locale.ROOT);
  }

  /** A path, resolved against the file that names it, or for {@code ~/} the home folder. */
  Path path(String name) {
    Origin origin = Objects.requireNonNull(merged.settings().get(name)).entry().origin();
    return origin.folder().resolve(UserHome.expand(get(name).asText()));
  }

  /** The steps of the run, unless they depend on data that has not been read. */
  OptionalInt steps() {
    return merged.countedSteps().isPresent() ? merged.countedSteps() : countIfAny("train.steps");
  }

  int stage() {
    return count(ZeroKeys.ZERO + "stage");
  }

  /** Supplies what a key reads as if it is absent or {@code "auto"}. */
  void fill(String name, long value) {
    filled.put(name, LongNode.valueOf(value));
  }

  void fill(String name, double value) {
    filled.put(name, DoubleNode.valueOf(value));
  }

  void fill(String name, boolean value) {
    filled.put(name, BooleanNode.valueOf(value));
  }

  void fill(String name, String value) {
    filled.put(name, TextNode.valueOf(value));
  }

  /** Refuses a key, which may be absent. The first reason stands. */
  void refuse(String name, String reason) {
    if (!isRefused(name)) {
      decide(name, Effect.REFUSED, reason);
    }
  }

  void ignore(String name, String reason) {
    if (merged.settings().containsKey(name) && !verdicts.containsKey(name)) {
      decide(name, Effect.IGNORED, reason);
    }
  }

  /** Refuses a job that lacks a key; a part of a job may leave it to another file. */
  void missing(String name, String cure) {
    if (context.use() == Context.Use.JOB || context.use() == Context.Use.OWN_MODEL) {
      refuse(name, (isAuto(name) ? "\"auto\" has no earlier value to take; " : "missing; ") + cure);
    }
  }

  void note(String note) {
    notes.add(note);
  }

  /** The refusals so far, alone. */
  Report faults() {
    List<Row> rows = new ArrayList<>(verdicts.values());
    merged.losers().stream()
        .filter(MergedConfig.Loser::clash)
        .map(ReportBuilder::of)
        .forEach(rows::add);
    return new Report(rows, List.of(), List.of());
  }

  Report report() {
    return new ReportBuilder(this, verdicts).report(notes);
  }

  Optional<KeyCondition> unmet(Key key) {
    return key.needs().stream().filter(need -> !need.isMet().test(this)).findFirst();
  }

  private void decide(String name, Effect effect, String reason) {
    Setting setting = merged.settings().get(name);
    verdicts.put(
        name,
        setting == null
            ? new Row(name, NullNode.instance, effect, reason, Optional.empty())
            : ReportBuilder.row(setting.entry(), effect, reason));
  }
}
