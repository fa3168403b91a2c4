package io.zero4j.benchmarks.report;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.JsonText;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;

/** One HTML page that holds its data and its plotting library, Apache ECharts. */
public final class ReportPage {
  private static final List<String> TABLES = List.of("tradeoff", "loss", "collectives", "scaling");
  private static final ObjectMapper JSON = new ObjectMapper();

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
    // No text in the data may end its script element.
    String scripts =
        String.join(
            "</script>\n<script>",
            resource("echarts/echarts.common.min.js"),
            "const data = " + data.toString().replace("<", "\\u003c") + ";",
            resource("report.js"));
    Path page = folder.resolve("report.html");
    JsonText.save(page, resource("report.html").replace("/* scripts */", scripts));
    return page;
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

  private static String resource(String name) {
    try (InputStream in = ReportPage.class.getResourceAsStream(name)) {
      return new String(Objects.requireNonNull(in, name).readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
