package io.zero4j.models.lora;

import io.zero4j.graph.Lora;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.sharding.Parameter;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A base model's modules that have weights, and which of them PEFT's rules choose. */
final class PeftModules {
  static final String HEAD = "lm_head";

  /** Where Transformers has the text model of a multimodal folder. */
  static final String TEXT_MODEL = "model.language_model.";

  private static final String BODY = "model.";

  private final boolean multimodal;
  private final Set<String> all = new LinkedHashSet<>();
  private final Set<String> linear = new LinkedHashSet<>();

  /** Lists them under our names, which are those of a text model. */
  PeftModules(LanguageModel base, boolean multimodal) {
    this.multimodal = multimodal;
    base.parameters().forEach(parameter -> all.add(of(parameter)));
    all.add(HEAD);
    Models.fromConfig(base.configJson(), "the base", ModelOptions.of(0).with(Lora.of(1, 1)))
        .parameters()
        .stream()
        .filter(Adapter::isLowRank)
        .forEach(parameter -> linear.add(of(parameter)));
  }

  /** The module that a parameter, or its adapter, belongs to. */
  static String of(Parameter parameter) {
    return parameter.name().replaceFirst("(\\.lora_[AB])?\\.(weight|bias)$", "");
  }

  /** The token embedding, which every family declares first. */
  String embedding() {
    return all.iterator().next();
  }

  /** One of our names as it is in the model that Transformers loads from the base's folder. */
  String spelling(String name) {
    return multimodal && name.startsWith(BODY) ? TEXT_MODEL + name.substring(BODY.length()) : name;
  }

  /** Our name for what PEFT has stored, under this or an earlier version of Transformers. */
  static String ours(String stored) {
    return stored
        .replaceFirst("^(model\\.language_model|language_model\\.model)\\.", BODY)
        .replaceFirst("^language_model\\.", "");
  }

  private Stream<String> spellings(String module) {
    return multimodal
        ? Stream.of(module, spelling(module), "language_model." + module)
        : Stream.of(module);
  }

  /** Those that get an adapter. */
  Set<String> targets(LoraConfig config) {
    Set<String> saved = saved(config);
    Set<String> chosen =
        config.targets() instanceof TargetModules.AllLinear
            ? new LinkedHashSet<>(linear)
            : where(config.targets()::names);
    chosen.removeAll(saved);
    for (String module : chosen) {
      if (!linear.contains(module)) {
        throw config.refuse(
            "target_modules",
            "matches %s, but only the blocks' linear layers take an adapter: leave it out, or train it whole through modules_to_save"
                .formatted(module));
      }
    }
    if (chosen.isEmpty()) {
      throw config.refuse(
          "target_modules",
          "matches no layer outside modules_to_save: use \"all-linear\", or a list of some of %s. One string is a regular expression for a whole name, such as %s"
              .formatted(leaves(linear), linear.iterator().next()));
    }
    return chosen;
  }

  /** Those that are trained whole. */
  Set<String> saved(LoraConfig config) {
    return where(module -> config.modulesToSave().stream().anyMatch(end -> saves(end, module)));
  }

  /** PEFT takes each module whose name ends so, with all that is in it. */
  private static boolean saves(String ending, String module) {
    return !ending.isEmpty() && (module + ".").contains(ending + ".");
  }

  /** Refuses a name that matches nothing, which PEFT passes over as long as another matches. */
  void requireUsed(LoraConfig config) {
    if (config.targets() instanceof TargetModules.NameList(List<String> names)) {
      requireUsed(config, "target_modules", names, PeftModules::targets, linear);
    }
    requireUsed(config, "modules_to_save", config.modulesToSave(), PeftModules::saves, all);
  }

  private static boolean targets(String name, String module) {
    return TargetModules.of(List.of(name)).names(module);
  }

  private void requireUsed(
      LoraConfig config,
      String key,
      List<String> names,
      BiPredicate<String, String> rule,
      Set<String> choices) {
    for (String name : names) {
      if (where(module -> rule.test(name, module)).isEmpty()) {
        throw config.refuse(
            key,
            "has \"%s\", which matches no layer of this model: choose from %s"
                .formatted(name, leaves(choices)));
      }
    }
  }

  /** A {@code target_modules} with which PEFT chooses exactly these. */
  List<String> asTargets(Set<String> chosen) {
    return written(chosen, PeftModules::targets);
  }

  /** The same for {@code modules_to_save}. */
  List<String> asSaved(Set<String> chosen) {
    return written(chosen, PeftModules::saves);
  }

  /** Short names where they are exact. They would also match in a vision tower. */
  private List<String> written(Set<String> chosen, BiPredicate<String, String> rule) {
    List<String> leaves = leaves(chosen);
    return !multimodal
            && where(module -> leaves.stream().anyMatch(leaf -> rule.test(leaf, module)))
                .equals(chosen)
        ? leaves
        : chosen.stream().map(this::spelling).toList();
  }

  private Set<String> where(Predicate<String> matches) {
    return all.stream()
        .filter(module -> spellings(module).anyMatch(matches))
        .collect(Collectors.toCollection(LinkedHashSet::new));
  }

  private static List<String> leaves(Set<String> modules) {
    return modules.stream()
        .map(name -> name.substring(name.lastIndexOf('.') + 1))
        .distinct()
        .toList();
  }
}
