package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.runtime.host.UserHome;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** {@code data.mix}: sources with files and fields of their own, which share the other keys. */
public final class DataMix {
  static final String KEY = "data.mix";
  static final ValueType KIND =
      new ValueType(
          "a list of sections, each with a path and a weight",
          list ->
              list.isArray() && !list.isEmpty() && list.valueStream().allMatch(JsonNode::isObject),
          Map.of("type", "array"));

  private static final String WEIGHT = "weight";
  private static final List<String> OWN =
      List.of("path", "eval_path", "format", "prompt", "completion", "text", "messages");
  private static final ValueType FORMAT = ValueType.oneOf("text", "jsonl", "csv", "parquet");

  /** One source, as a whole {@code data} section. */
  public record Ingredient(Job.Data data, double weight) {}

  private DataMix() {}

  static void check(Values values) {
    if (!values.has(KEY)) {
      return;
    }
    OWN.stream()
        .map(name -> "data." + name)
        .filter(values::has)
        .toList()
        .forEach(key -> values.refuse(key, "each source of data.mix has its own; write it there"));
    JsonNode sources = values.get(KEY);
    for (int i = 0; i < sources.size(); i++) {
      String source = "source " + (i + 1) + ": ";
      fault(sources.get(i)).ifPresent(fault -> values.refuse(KEY, source + fault));
    }
  }

  private static Optional<String> fault(JsonNode source) {
    for (Map.Entry<String, JsonNode> entry : source.properties()) {
      String name = entry.getKey();
      if (!name.equals(WEIGHT) && !OWN.contains(name)) {
        return Optional.of(
            "%s is not weight or one of %s; what the sources share goes beside data.mix"
                .formatted(name, OWN));
      }
      ValueType kind =
          name.equals(WEIGHT)
              ? ValueType.POSITIVE
              : name.equals("format") ? FORMAT : Keys.get("data." + name).kind();
      if (!kind.accepts().test(entry.getValue())) {
        return Optional.of(name + ": " + kind.objection(entry.getValue()));
      }
    }
    if (!source.has("path") || !source.has(WEIGHT)) {
      return Optional.of("give it a path and a weight");
    }
    long kinds = Stream.of("completion", "text", "messages").filter(source::has).count();
    if (kinds > 1 || (source.has("prompt") && !source.has("completion"))) {
      return Optional.of("name a prompt and a completion, or messages, or a text");
    }
    return Optional.of("format text has no fields; take them out")
        .filter(_ -> kinds > 0 && source.path("format").asText().equalsIgnoreCase("text"));
  }

  static List<Ingredient> of(Values values, Job.Data shared) {
    return values
        .get(KEY)
        .valueStream()
        .map(
            source ->
                new Ingredient(section(values, source, shared), source.path(WEIGHT).asDouble()))
        .toList();
  }

  private static Job.Data section(Values values, JsonNode source, Job.Data shared) {
    JsonNode prompt = source.path("prompt");
    Job.Fields fields =
        new Job.Fields(
            (prompt.isTextual() ? Stream.of(prompt) : prompt.valueStream())
                .map(JsonNode::asText)
                .toList(),
            text(source, "completion"),
            text(source, "text"),
            text(source, "messages"));
    boolean named = fields.completion().or(fields::text).or(fields::messages).isPresent();
    return new Job.Data(
        text(source, "path").map(path -> path(values, path)),
        Job.Format.valueOf(
            text(source, "format").orElse(named ? "jsonl" : "text").toUpperCase(Locale.ROOT)),
        source.has("format"),
        shared.sequenceLength(),
        shared.shuffle(),
        shared.tokenizer(),
        fields,
        shared.chatTemplate(),
        shared.cache(),
        new Job.HeldOut(
            text(source, "eval_path").map(path -> path(values, path)),
            shared.heldOut().share(),
            shared.heldOut().every()));
  }

  private static Path path(Values values, String written) {
    Path folder =
        Objects.requireNonNull(values.merged().settings().get(KEY)).entry().origin().folder();
    return new HubCache(System.getenv())
        .resolve(folder.resolve(UserHome.expand(written)), written, HubCache.Repository.DATASET);
  }

  private static Optional<String> text(JsonNode source, String name) {
    return source.optional(name).map(JsonNode::asText);
  }
}
