package io.zero4j.benchmarks.report;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import io.zero4j.runtime.BadInputException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.w3c.dom.Document;

class ReportPageTest {
  @TempDir Path folder;

  @Test
  void theBestAreThoseThatNoRunOnAsManyRanksBeats() {
    ArrayNode rows = new ObjectMapper().createArrayNode();
    for (int[] run :
        new int[][] {{9, 2, 4}, {5, 2, 4}, {3, 3, 4}, {3, 3, 4}, {4, 4, 4}, {1, 1, 2}}) {
      rows.addObject().put("device_bytes", run[0]).put("sent_bytes", run[1]).put("ranks", run[2]);
    }
    rows.addObject().put("status", "does not fit").put("ranks", 4);
    ReportPage.markBest(rows, 4);
    assertThat(rows.findValuesAsText("best"))
        .containsExactly("false", "true", "true", "true", "false");
  }

  @Test
  void rowsAreOnDiskAtOnceAndCannotBreakThePage() throws IOException {
    new Results(folder, "tradeoff", Map.of()).add(Map.of("reason", "a \"</script>\", b"));
    assertThat(folder.resolve("tradeoff.csv")).hasContent("reason\n\"a \"\"</script>\"\", b\"");
    assertThat(Files.readString(ReportPage.write(folder)))
        .contains("a &quot;&lt;/script&gt;&quot;, b")
        .doesNotContain("script>");
  }

  @Test
  void eachTableIsPlottedAndEachPlotSavesAsSvg() throws Exception {
    String run =
        """
        {"point": "%s", "axis": "%s", "ranks": 4, "status": "ok", "device_bytes": %de6,
         "sent_bytes": %de6, "step_ms": 8, "phase_forward_ms": 10, "phase_backward_ms": 25,
         "phase_step_ms": 5, "exposed_communication_ms": 15, "device_name": "H100"}
        """;
    table(
        "tradeoff",
        run.formatted("stage 0", "stage", 9, 2),
        run.formatted("stage 3, qwZ", "zero++", 3, 3),
        run.formatted("4 micro-batches", "accumulation", 4, 30),
        "{\"point\": \"stage 1\", \"status\": \"does not fit\", \"reason\": \"too large\"}");
    table(
        "loss",
        "{\"point\": \"stage 3, Top-K\", \"cross_node_bytes\": 110496, \"loss\": 2.5}",
        "{\"point\": \"diverged\", \"cross_node_bytes\": 9, \"loss\": \"NaN\"}");
    table(
        "collectives",
        "{\"collective\": \"all_gather\", \"bytes\": 4096, \"bus_gb_per_second\": 1.5}");
    table(
        "scaling",
        "{\"cluster\": \"a<b\", \"mode\": \"hybrid\", \"ranks\": 64, \"predicted_scaling_efficiency\": 0.87}");
    String page = Files.readString(ReportPage.write(folder));
    assertThat(page)
        .contains("device: H100", "does not fit: too large")
        .contains("diverged is missing: its loss is not finite")
        .doesNotContain("<script");

    Map<String, String> words = new LinkedHashMap<>();
    Matcher link = Pattern.compile("download=\"(.*?)\" href=\"data:.*?,(.*?)\"").matcher(page);
    while (link.find()) {
      byte[] svg = Base64.getDecoder().decode(link.group(2));
      assertThat(page).contains(new String(svg, UTF_8));
      Document saved =
          DocumentBuilderFactory.newInstance()
              .newDocumentBuilder()
              .parse(new ByteArrayInputStream(svg));
      words.put(link.group(1), saved.getDocumentElement().getTextContent());
    }
    assertThat(words).hasSize(5);
    assertThat(words.get("memory-traffic.svg"))
        .contains("(MiB)", "\nqwZ\n", "stage 0: holds 8.6 MiB, sends 1.9 MiB")
        .doesNotContain("micro-batches");
    assertThat(words.get("loss-traffic.svg")).contains("Top-K: 107.9 KiB, loss 2.5000");
    assertThat(words.get("step-time.svg")).contains("2.00 ms", "5.00 ms", "1.00 ms", "3.00 ms");
    assertThat(words.get("bandwidth.svg")).contains("all_gather", "KiB", "1.500 GB/s");
    assertThat(words.get("scaling.svg")).contains("a<b: hybrid", "87%");
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "{}", "{\"status\": \"ok\", \"ranks\": 4, \"device_bytes\": \"x\"}"})
  void tablesWithoutFiguresGiveAPageWithoutPoints(String row) throws IOException {
    for (String name : List.of("tradeoff", "loss", "collectives", "scaling")) {
      table(name, row);
    }
    assertThat(Files.readString(ReportPage.write(folder)))
        .contains("Bandwidth by size")
        .doesNotContain("<polyline", "\"NaN");
  }

  private void table(String name, String... rows) throws IOException {
    Files.writeString(
        folder.resolve(name + ".json"),
        "{\"ranks\": 4, \"rows\": [" + String.join(", ", rows) + "]}");
  }

  @Test
  void aFolderWithoutResultsIsRefused() throws IOException {
    assertThatThrownBy(() -> ReportPage.write(folder))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("no results");
    Files.writeString(folder.resolve("collectives.json"), "{\"rows\": 3}");
    assertThatThrownBy(() -> ReportPage.write(folder)).hasMessageContaining("not a table");
  }

  @Test
  void aSpreadHasItsQuartiles() {
    TimingStatistics spread = TimingStatistics.of(9, 1, 3, 5);
    assertThat(spread).isEqualTo(new TimingStatistics(4, 4, 2.5, 6));
    assertThat(spread.isClearOf(TimingStatistics.of(6.5, 7))).isTrue();
    assertThat(spread.isClearOf(TimingStatistics.of(5, 7))).isFalse();
  }
}
