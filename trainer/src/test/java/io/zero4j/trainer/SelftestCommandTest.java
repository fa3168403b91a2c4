package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SelftestCommandTest {
  @TempDir Path folder;

  @Test
  void itPassesAndLeavesAReportAndACalibrationThatPlanReads() throws IOException {
    String out = Invocation.of("selftest --device cpu --json --output", folder).succeeded().out();
    JsonNode report = Invocation.JSON.readTree(out);
    assertThat(report.get("passed").asBoolean()).isTrue();
    assertThat(report.get("checks").findValuesAsText("name"))
        .contains(
            "all_to_all within a node", "links", "training at stage 3", "training with ZeRO++");
    assertThat(Files.readString(folder.resolve("report.json"))).isEqualTo(out);
    Path calibration = folder.resolve("cluster.json");
    assertThat(
            Invocation.JSON
                .readTree(calibration.toFile())
                .at("/inside_node/all_gather/bandwidth")
                .asText())
        .endsWith("B/s");
    assertThat(
            Invocation.of("plan ../examples/quickstart.json --ranks 2 --cluster", calibration)
                .succeeded()
                .out())
        .contains(calibration.toString());
  }

  @Test
  void badOptionsAreRefusedAndNothingIsReplaced() throws IOException {
    Path own = Files.writeString(folder.resolve("report.json"), "mine");
    Invocation.of("selftest --device cpu --output", folder).refused("is not empty");
    Invocation.of("selftest --device cpu --output", own).refused("cannot make the folder");
    Invocation.of("selftest --ranks 0").refused("--ranks");
    Invocation.of("selftest --timeout 0").refused("--timeout");
    assertThat(own).hasContent("mine");
  }
}
