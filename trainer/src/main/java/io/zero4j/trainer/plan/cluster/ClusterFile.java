package io.zero4j.trainer.plan.cluster;

import io.zero4j.config.syntax.Hjson;
import io.zero4j.config.syntax.SyntaxNode;
import io.zero4j.config.syntax.TextFile;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.text.Spelling;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Reads cluster files, which have the syntax of configs. */
final class ClusterFile {
  static final String KIND = "device.kind";
  private static final String PRESET = "preset";
  private static final Map<String, UnitOfMeasure> MEASURES = Figure.measures();

  private final String source;
  private final Map<String, SyntaxNode> leaves = new LinkedHashMap<>();
  private final Map<String, Double> values = new HashMap<>();
  private final List<String> faults = new ArrayList<>();
  private @Nullable Boolean gpu;

  private ClusterFile(String source, String text) {
    this.source = source;
    Hjson.parse(source, text).members().forEach(this::flatten);
  }

  static Cluster read(String name) {
    if (Cluster.PRESETS.contains(name)) {
      try (InputStream in = ClusterFile.class.getResourceAsStream(name + ".json")) {
        byte[] text = Objects.requireNonNull(in, name).readAllBytes();
        return new ClusterFile(name, new String(text, StandardCharsets.UTF_8)).cluster();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    if (!Files.exists(Path.of(name))) {
      throw new BadInputException(
          "the cluster " + name + " is neither a file nor a preset: " + presets());
    }
    return new ClusterFile(name, TextFile.read(Path.of(name))).cluster();
  }

  private static String presets() {
    return "the presets are " + String.join(", ", Cluster.PRESETS);
  }

  private void flatten(String key, SyntaxNode node) {
    if (!node.members().isEmpty()) {
      node.members().forEach((name, member) -> flatten(key + "." + name, member));
    } else if (leaves.put(key, node) != null) {
      faults.add(place(key, node) + ": it is set twice; keep one");
    }
  }

  private String place(String key, SyntaxNode node) {
    return source + " line " + node.line() + ": " + key;
  }

  private Cluster cluster() {
    leaves.forEach(
        (key, node) -> {
          try {
            take(
                key,
                place(key, node),
                node.json().isTextual() ? node.json().asText() : node.json().toString());
          } catch (BadInputException fault) {
            faults.add(String.valueOf(fault.getMessage()));
          }
        });
    Figure.OPTIONAL.forEach((figure, value) -> values.putIfAbsent(figure.key(), value));
    if (faults.isEmpty()) {
      requireComplete();
    }
    if (!faults.isEmpty()) {
      throw new BadInputException("the cluster file is refused:\n  " + String.join("\n  ", faults));
    }
    return new Cluster(source, Objects.requireNonNull(gpu), values);
  }

  private void take(String key, String place, String text) {
    UnitOfMeasure measure = MEASURES.get(key);
    if (key.equals(PRESET)) {
      if (!Cluster.PRESETS.contains(text)) {
        throw new BadInputException(place + ": " + text + " is not known; " + presets());
      }
      Cluster preset = read(text);
      preset.values().forEach(values::putIfAbsent);
      gpu = Objects.requireNonNullElse(gpu, preset.isGpu());
    } else if (key.equals(KIND)) {
      if (!text.equals("cuda") && !text.equals("cpu")) {
        throw new BadInputException(place + ": write cuda or cpu, not " + text);
      }
      gpu = text.equals("cuda");
    } else if (measure != null) {
      values.put(key, measure.parse(place, text));
    } else {
      throw new BadInputException(place + ": " + cureOfUnknown(key));
    }
  }

  private static String cureOfUnknown(String key) {
    if (key.equals("nodes") || key.equals("ranks")) {
      return "leave it out; --ranks says how many nodes a job takes";
    }
    List<String> known = new ArrayList<>(MEASURES.keySet());
    known.addAll(List.of(PRESET, KIND));
    List<String> members =
        known.stream()
            .filter(each -> each.startsWith(key + "."))
            .map(each -> each.substring(key.length() + 1))
            .filter(member -> !member.contains("."))
            .toList();
    return members.isEmpty()
        ? "unknown key; the nearest is " + Spelling.closest(key.replace("gpu", "device"), known)
        : "it is a section; write { } around some of " + String.join(", ", members);
  }

  private void requireComplete() {
    List<String> missing = new ArrayList<>(gpu == null ? List.of(KIND) : List.of());
    Arrays.stream(Figure.values())
        .map(Figure::key)
        .filter(key -> !values.containsKey(key))
        .forEach(missing::add);
    if (!missing.isEmpty()) {
      faults.add(
          "%s lacks %s: add them, or take them from a preset with \"preset\": \"h100\""
              .formatted(source, String.join(", ", missing)));
    }
  }
}
