package io.zero4j.config;

import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.Predicate;

/** Layers merged from first to last. It is immutable, and may hold what will be refused. */
public final class MergedConfig {
  /** A setting that is out of force, or that clashes with one of its own layer. */
  record Loser(Setting setting, String reason, boolean clash) {}

  private final List<ConfigLayer> layers;
  private final OptionalInt countedSteps;
  private final Map<String, Setting> settings = new LinkedHashMap<>();
  private final List<Setting> history = new ArrayList<>();
  private final List<Loser> losers = new ArrayList<>();

  public MergedConfig(List<ConfigLayer> layers) {
    this(layers, OptionalInt.empty());
  }

  /** With the number of steps that the data has shown {@code train.epochs} to mean. */
  public MergedConfig(List<ConfigLayer> layers, OptionalInt countedSteps) {
    this.countedSteps = countedSteps;
    this.layers = List.copyOf(layers);
    for (int index = 0; index < layers.size(); index++) {
      int number = index;
      List<Setting> layer =
          layers.get(index).entries().stream().map(entry -> Setting.of(entry, number)).toList();
      history.addAll(layer);
      dropParamsOnNewType("optimizer", layer);
      dropParamsOnNewType("scheduler", layer);
      layer.forEach(this::add);
    }
  }

  public List<ConfigLayer> layers() {
    return layers;
  }

  /**
   * Refuses what is wrong wherever the config runs: unknown keys, wrong types and ranges.
   *
   * @throws BadInputException with all of them
   */
  public void requireWellFormed() {
    new Values(this, Context.library(1, false)).faults().requireAccepted();
  }

  /** The sections that the trainer reads. */
  public Job job() {
    return new Job(this);
  }

  /**
   * Settles every key.
   *
   * @throws BadInputException with every refused key, its file and its line
   */
  public ResolvedConfig resolve(Context context) {
    return ResolvedConfig.of(this, context);
  }

  /** What {@link #resolve} would make of each key, refusals included. */
  public Report review(Context context) {
    return ResolvedConfig.review(this, context);
  }

  /** The settings in force, by name. */
  Map<String, Setting> settings() {
    return Collections.unmodifiableMap(settings);
  }

  /** Every setting of every layer, in order. */
  List<Setting> history() {
    return Collections.unmodifiableList(history);
  }

  List<Loser> losers() {
    return Collections.unmodifiableList(losers);
  }

  private void add(Setting setting) {
    String name = setting.name();
    Setting earlier = settings.get(name);
    if (earlier != null && earlier.layer() == setting.layer()) {
      losers.add(
          new Loser(setting, "it is another spelling of " + where(earlier) + "; keep one", true));
    } else if (earlier != null && earlier.hasValue() && setting.isAuto()) {
      settings.put(name, earlier.takenBy(setting.entry()));
    } else if (earlier != null && earlier.hasValue() && setting.isEmptySection()) {
      losers.add(new Loser(setting, "it is empty", false));
    } else if (earlier != null && setting.isUnknown() && isRefusedAsUnknown(earlier)) {
      losers.add(new Loser(setting, "it is not a key of zero4j or DeepSpeed", false));
    } else {
      if (earlier != null) {
        lose(earlier, "replaced by " + where(setting));
      }
      if (Keys.isSection(name) || name.startsWith("model.") || setting.isNull()) {
        drop(other -> displaces(setting, other), "replaced by " + where(setting));
      }
      settings.put(name, setting);
    }
  }

  /** An application's key of the same name must not hide that. */
  private boolean isRefusedAsUnknown(Setting setting) {
    return setting.isUnknown() && setting.fault(layers.get(setting.layer())).isPresent();
  }

  /** Whether {@code later} ends a setting of another name: one below it, or another model. */
  private static boolean displaces(Setting later, Setting other) {
    if (other.name().startsWith(later.name() + ".")) {
      return later.hasValue() || later.isNull();
    }
    String choice = Job.modelChoice(later.name());
    String otherChoice = Job.modelChoice(other.name());
    return later.hasValue()
        && other.layer() < later.layer()
        && !choice.isEmpty()
        && !otherChoice.isEmpty()
        && !choice.equals(otherChoice);
  }

  private void dropParamsOnNewType(String section, List<Setting> layer) {
    Setting before = settings.get(section + ".type");
    if (before == null || !before.hasValue()) {
      return;
    }
    // Every optimizer has a learning rate, and its default may be a hundred times the one that was
    // given.
    Set<String> kept = new HashSet<>(Set.of(Optimizers.LEARNING_RATE));
    layer.stream().filter(Setting::isAuto).map(Setting::name).forEach(kept::add);
    for (Setting type : layer) {
      if (type.name().equals(before.name())
          && type.hasValue()
          && !type.value().asText().equalsIgnoreCase(before.value().asText())) {
        drop(
            other -> other.name().startsWith(section + ".params.") && !kept.contains(other.name()),
            "it was for " + before.value().asText() + ", which " + where(type) + " replaces");
      }
    }
  }

  private void drop(Predicate<Setting> which, String reason) {
    for (Setting setting : settings.values().stream().filter(which).toList()) {
      settings.remove(setting.name());
      lose(setting, reason);
    }
  }

  private void lose(Setting setting, String reason) {
    losers.add(new Loser(setting, reason, false));
  }

  private static String where(Setting setting) {
    return setting.entry().key() + " (" + setting.entry().origin() + ")";
  }

  OptionalInt countedSteps() {
    return countedSteps;
  }
}
