package io.zero4j.benchmarks.docs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Every config under {@code examples} is listed and has no idle key, and each mode trains. */
class ExampleConfigsTest {
  private static final String CONFIG = ".*\\.(json|yaml)";
  private static final Path ZERO_PLUS = Page.ROOT.resolve("examples/zero-plus.json");

  @TempDir Path folder;

  static Stream<Path> jobs() {
    return Page.files("examples", CONFIG).stream().filter(file -> !file.equals(ZERO_PLUS));
  }

  static Stream<Path> modes() {
    return Stream.concat(Page.files("examples/modes", CONFIG).stream(), Stream.of(ZERO_PLUS));
  }

  @Test
  void onePageListsThemAll() {
    Page page = Page.read(Page.ROOT.resolve("docs/examples.md"));
    assertThat(page.links().stream().map(link -> page.file().resolveSibling(link).normalize()))
        .containsAll(Stream.concat(jobs(), modes()).toList());
  }

  @ParameterizedTest
  @MethodSource("jobs")
  void aJobIsAcceptedWithoutWarnings(Path job) throws IOException {
    assertThat(Commands.check(job, "--set", "data.cache=" + folder).get("warnings"))
        .allMatch(warning -> warning.asText().startsWith("ignored data.cache:"));
  }

  @Test
  void theFineTuningExampleEvaluatesAndWritesASample() {
    Commands.run(
        "train",
        Page.ROOT.resolve("examples/fine-tune.yaml"),
        List.of("--device", "cpu", "--output", folder.resolve("run")),
        List.of(
            "--set",
            "train.steps=6",
            "--set",
            "train.sample_tokens=2",
            "--set",
            "data.cache=" + folder));
    assertThat(folder.resolve("run/eval.jsonl")).content().hasLineCount(2);
    assertThat(folder.resolve("run/sample.txt")).isNotEmptyFile();
  }

  @ParameterizedTest
  @MethodSource("modes")
  void aModeTakesEffectAndTrains(Path example) throws IOException {
    // A copy, since swap files go beside it.
    Path mode = Files.copy(example, folder.resolve("mode.json"));
    List<Object> job = List.of(Commands.tinyJob(folder), mode, "--ranks", 4);
    assertThat(Commands.check(job, "--device", "cuda").get("keys"))
        .filteredOn(key -> key.path("origin").asText().contains("mode.json"))
        .isNotEmpty()
        .allMatch(key -> key.get("effect").asText().matches("applied|resolved"));

    Commands.run("train", job, "--device", "cpu", "--output", folder.resolve("run"));
    JsonNode last =
        Commands.JSON.readTree(Files.readAllLines(folder.resolve("run/metrics.jsonl")).getLast());
    assertThat(last.get("step").asInt()).isEqualTo(3);
    assertThat(last.get("loss").asDouble()).isCloseTo(Math.log(64), within(0.1));
  }
}
