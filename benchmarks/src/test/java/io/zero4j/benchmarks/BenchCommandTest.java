package io.zero4j.benchmarks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import picocli.CommandLine;

class BenchCommandTest {
  private static final String TINY =
      " --device cpu --quick --warm-up 1 --steps 2 --ranks 2 --set model.config.n_layer=2";

  @TempDir Path folder;

  /** Returns what the command printed, or throws what it threw. */
  private String bench(int status, String words, String... more) {
    List<String> all = new ArrayList<>(List.of(words.split(" ")));
    all.addAll(List.of(more));
    all.addAll(List.of("--output", folder.toString()));
    StringWriter out = new StringWriter();
    List<Exception> thrown = new ArrayList<>();
    int actual =
        commandLine()
            .setOut(new PrintWriter(out))
            .setExecutionExceptionHandler(
                (fault, _, _) -> {
                  thrown.add(fault);
                  out.append(fault.getMessage());
                  return Failure.of(fault).status();
                })
            .execute(all.toArray(String[]::new));
    assertThat(actual).as("%s %s", out, thrown).isEqualTo(status);
    return out.toString();
  }

  private static CommandLine commandLine() {
    return new CommandLine(new BenchCommand()).setCaseInsensitiveEnumValuesAllowed(true);
  }

  private JsonNode table(String name) throws IOException {
    return new ObjectMapper().readTree(folder.resolve(name + ".json").toFile());
  }

  @Test
  void collectivesGiveBusBandwidthAndAClusterFile() throws IOException {
    bench(0, "collectives --device cpu --ranks 3 --max-size 16KiB");
    assertThat(table("collectives").path("rows"))
        .hasSize(12)
        .allSatisfy(
            row ->
                assertThat(
                        row.path("bus_gb_per_second").asDouble()
                            / row.path("algorithm_gb_per_second").asDouble())
                    .isCloseTo(
                        row.path("collective").asText().equals("all_reduce") ? 4.0 / 3 : 2.0 / 3,
                        within(1e-9)));
    Cluster fitted = Cluster.named(folder.resolve("cluster.json").toString());
    assertThat(fitted.get(Figure.INSIDE_BANDWIDTH, Transfer.Kind.ALL_GATHER))
        .isNotEqualTo(fitted.get(Figure.INSIDE_BANDWIDTH));
  }

  @Test
  void aPointIsMeasuredWithItsSettingsAndPlotted() throws IOException {
    bench(0, "tradeoff --only graphs" + TINY);
    JsonNode row = table("tradeoff").at("/rows/0");
    assertThat(row.path("status").asText()).isEqualTo("ok");
    assertThat(row.path("timings").asInt()).isEqualTo(2);
    assertThat(row.path("sent_bytes").asLong()).isPositive();
    assertThat(row.path("settings").path("runtime.graphs").asText()).isEqualTo("false");
    assertThat(table("tradeoff").at("/machine/cores").asInt()).isPositive();
    assertThat(Files.readAllLines(folder.resolve("tradeoff.csv")).get(1))
        .startsWith("\"stage 3, no graphs\",graphs,2,ok,");
    assertThat(Files.readString(folder.resolve("report.html")))
        .contains("stage 3, no graphs", "<svg", "Step time by part")
        .doesNotContain("<script", "<link");
  }

  @Test
  void aPointThatDoesNotFitIsARowAndTheSweepGoesOn() throws IOException {
    bench(0, "tradeoff --only graphs,unit-size --set model.config.n_embd=131072" + TINY);
    assertThat(table("tradeoff").path("rows").findValuesAsText("status"))
        .containsExactly("does not fit", "does not fit");
  }

  @Test
  void aSweepWithoutPointsLeavesTheRowsOfAnEarlierOne() throws IOException {
    String earlier = "{\"rows\": [{\"point\": \"earlier\"}]}";
    Path table = Files.writeString(folder.resolve("tradeoff.json"), earlier);
    assertThat(bench(1, "tradeoff --only collectives --launcher false" + TINY))
        .contains("the collectives could not be timed");
    assertThat(table).hasContent(earlier);
  }

  @Test
  void aProfileOfAJobThatDoesNotFitIsRefused() {
    List<Exception> thrown = new ArrayList<>();
    commandLine()
        .setExecutionExceptionHandler((fault, _, _) -> thrown.add(fault) ? 1 : 0)
        .execute("profile", "../examples/llama-70b.json", "--device", "cpu");
    assertThat(thrown).singleElement().asString().contains("does not fit");
  }

  @Test
  void aRunThatFailsOrHangsIsARowToo() throws IOException {
    Path stall = Files.writeString(folder.resolve("stall.sh"), "sleep 60\n");
    assertThat(bench(1, "tradeoff --only graphs --timeout 1" + TINY, "--launcher", "sh " + stall))
        .contains("failed: it was stopped after 1 s");
    assertThat(table("tradeoff").at("/rows/0/status").asText()).isEqualTo("failed");
  }

  @Test
  void anInterruptedSweepKeepsItsRowsAndItsReport() throws Exception {
    Path second = folder.resolve("second");
    Path launcher =
        Files.writeString(
            folder.resolve("launch.sh"),
            "cd '%s'; mkdir first 2>/dev/null && exit 1; touch second; sleep 60\n"
                .formatted(folder));
    FutureTask<String> sweep =
        new FutureTask<>(
            () -> bench(1, "tradeoff --only stage" + TINY, "--launcher", "sh " + launcher));
    Thread thread = Thread.ofPlatform().start(sweep);
    while (!Files.exists(second) && !sweep.isDone()) {
      Thread.sleep(10);
    }
    thread.interrupt();
    assertThat(sweep.get()).contains("interrupted");
    assertThat(table("tradeoff").path("rows").findValuesAsText("point")).containsExactly("stage 0");
    assertThat(Files.readAllLines(folder.resolve("tradeoff.csv"))).hasSize(2);
    assertThat(folder.resolve("report.html")).content().contains("stage 0");
  }

  @Test
  void aFaultyClusterFileIsRefusedByLineBeforeAnythingRuns() throws IOException {
    Path cluster =
        Files.writeString(
            folder.resolve("mine.json"), "preset: \"cpu\"\npcie: {bandwidth: \"0 GB/s\"}\n");
    for (String command : List.of("tradeoff", "collectives", "accuracy")) {
      assertThat(bench(2, command + " --device cpu", "--cluster", cluster.toString()))
          .contains("line 2: pcie.bandwidth");
    }
    assertThat(folder.resolve("points")).doesNotExist();
  }

  @Test
  void everyExampleInTheHelpParses() {
    for (CommandLine command : new CommandLine(new BenchCommand()).getSubcommands().values()) {
      if (command.getCommand() instanceof Benchmark) {
        assertThat(command.getUsageMessage()).contains("Examples:");
        assertThat(command.getCommandSpec().usageMessage().footer())
            .isNotEmpty()
            .allSatisfy(
                example -> {
                  // Without what the shell would take: quotes, and a redirection.
                  String words =
                      example.replaceAll("^.*zero4j bench | >.*", "").replaceAll("\".*\"", "x");
                  assertThat(
                          commandLine()
                              .parseArgs(words.split(" ", -1))
                              .subcommand()
                              .commandSpec()
                              .name())
                      .isEqualTo(command.getCommandName());
                });
      }
    }
  }

  @Test
  void badOptionsAreRefusedBeforeAnythingRuns() {
    assertThat(bench(2, "tradeoff --only stages" + TINY)).contains("choose from stage");
    assertThat(bench(2, "tradeoff --device cpu --only loss")).contains("needs a job on real data");
    assertThat(bench(2, "collectives --device cpu --ranks 1")).contains("at least 2 ranks");
    assertThat(bench(2, "collectives --device cpu --max-size 1KiB")).contains("two sizes");
    assertThat(
            bench(2, "confirm ../examples/quickstart.json --device cpu --try runtime.graph=false"))
        .contains("runtime.graphs");
  }
}
