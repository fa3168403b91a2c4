package io.zero4j.benchmarks.report;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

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
    assertThat(Files.readString(ReportPage.write(folder))).contains("\\u003c/script>");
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
