package io.zero4j.benchmarks.report;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.chart.Markup;
import io.zero4j.trainer.output.JsonText;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** One HTML page of charts and a table, which needs no other file and runs no script. */
public final class ReportPage {
  private static final List<String> TABLES = List.of("tradeoff", "loss", "collectives", "scaling");
  private static final ObjectMapper JSON = new ObjectMapper();

  private static final List<Section> SECTIONS =
      List.of(
          new Section("tradeoff", TrafficCharts::memory),
          new Section("loss", TrafficCharts::loss),
          new Section("tradeoff", SpeedCharts::stepTime),
          new Section("collectives", SpeedCharts::bandwidth),
          new Section("scaling", SpeedCharts::scaling),
          new Section("tradeoff", RunsTable::of));

  /** A part of the page, which is left out if its table is missing or has nothing for it. */
  private record Section(String table, Function<JsonNode, Optional<Markup>> draw) {}

  private ReportPage() {}

  /**
   * Writes {@code report.html} from whichever tables the folder holds, and returns its path.
   *
   * @throws BadInputException if it holds none, or a damaged one
   */
  public static Path write(Path folder) {
    ObjectNode data = JSON.createObjectNode();
    for (String table : TABLES) {
      Path file = folder.resolve(table + ".json");
      if (Files.exists(file)) {
        data.set(table, read(file));
      }
    }
    if (data.isEmpty()) {
      throw new BadInputException(
          folder + " holds no results: name the --output of bench tradeoff or bench collectives");
    }
    if (data.at("/tradeoff/rows") instanceof ArrayNode rows) {
      markBest(rows, data.at("/tradeoff/ranks").asInt());
    }
    Markup body =
        new Markup("body")
            .add(Markup.of("h1", "zero4j benchmarks"))
            .add(Markup.of("p", machine(data.elements().next())));
    for (Section section : SECTIONS) {
      Optional.ofNullable(data.get(section.table)).flatMap(section.draw).ifPresent(body::add);
    }
    Path page = folder.resolve("report.html");
    JsonText.save(page, template().replace("<body></body>", body.toString()));
    return page;
  }

  private static String machine(JsonNode table) {
    Stream<String> device =
        table.findValuesAsText("device_name").stream().limit(1).map(name -> "device: " + name);
    Stream<String> facts =
        table
            .path("machine")
            .propertyStream()
            .map(fact -> fact.getKey().replace('_', ' ') + ": " + fact.getValue().asText());
    return Stream.concat(device, facts).collect(Collectors.joining(" · "));
  }

  private static JsonNode read(Path file) {
    String fault = file + " is not a table of results: run its benchmark again";
    try {
      JsonNode table = JSON.readTree(file.toFile());
      if (!table.path("rows").isArray()
          || !table.path("rows").valueStream().allMatch(JsonNode::isObject)) {
        throw new BadInputException(fault);
      }
      return table;
    } catch (IOException e) {
      throw new BadInputException(fault, e);
    }
  }

  /** Marks the runs on {@code ranks} ranks that no other beats in both memory and traffic. */
  static void markBest(ArrayNode rows, int ranks) {
    List<JsonNode> rivals =
        rows.valueStream()
            .filter(row -> row.has("device_bytes") && row.path("ranks").asInt() == ranks)
            .toList();
    for (JsonNode row : rivals) {
      ((ObjectNode) row).put("best", rivals.stream().noneMatch(other -> beats(other, row)));
    }
  }

  private static boolean beats(JsonNode one, JsonNode other) {
    long memory = one.path("device_bytes").asLong() - other.path("device_bytes").asLong();
    long traffic = one.path("sent_bytes").asLong() - other.path("sent_bytes").asLong();
    return memory <= 0 && traffic <= 0 && (memory < 0 || traffic < 0);
  }

  private static String template() {
    try (InputStream in = ReportPage.class.getResourceAsStream("report.html")) {
      return new String(Objects.requireNonNull(in).readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
