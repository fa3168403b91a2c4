package io.zero4j.benchmarks.docs;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.trainer.Main;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import picocli.CommandLine;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParseResult;

/**
 * Every {@code zero4j} command in the manual parses, and {@code check} accepts the job that it
 * names. A job file outside {@code examples} is the reader's own, and a tiny job stands in for it.
 */
class CommandLinesTest {
  private static final Pattern COMMAND = Pattern.compile("(?:^|[ /(])zero4j +([^#>&;)]+)");
  private static final Pattern WORD = Pattern.compile("\"[^\"]*\"|\\$?'[^']*'|\\S+");
  private static final Pattern OPTION = Pattern.compile("--[a-z-]+");
  private static final Pattern OWN_FILE = Pattern.compile("\\w+\\.json|runs/.*|my-model");

  /** As in {@code train FILE... [--ranks N]}. */
  private static final Pattern SYNOPSIS = Pattern.compile("^[A-Z]|\\[-|\\.\\.\\.");

  @TempDir Path folder;

  static List<String> commands() {
    return Page.all().stream()
        .flatMap(page -> Stream.concat(page.spans(), shellLines(page)))
        .flatMap(line -> COMMAND.matcher(line).results())
        .map(command -> command.group(1).replaceFirst(" \\| .*", "").strip())
        .distinct()
        .toList();
  }

  private static Stream<String> shellLines(Page page) {
    return page.blocks("", "sh").stream()
        .flatMap(block -> block.replace("\\\n", "").lines())
        .map(line -> line.replaceFirst("(^| )# .*", ""));
  }

  @Test
  void theReadmeStartsWithBothCommands() {
    List<String> top = Page.all().getFirst().text().lines().limit(40).toList();
    assertThat(top)
        .anyMatch(line -> line.startsWith("bin/zero4j train examples/quickstart.json"))
        .anyMatch(line -> line.startsWith("mvn verify"));
    assertThat(commands()).contains("train examples/quickstart.json", "doctor");
  }

  @ParameterizedTest
  @MethodSource("commands")
  void aCommandParsesAndItsJobIsAccepted(String line) throws IOException {
    List<String> words = words(line);
    CommandLine root = Main.commandLine();
    CommandLine command = root;
    int names = 0;
    while (names < words.size() && command.getSubcommands().containsKey(words.get(names))) {
      command = command.getSubcommands().get(words.get(names++));
    }
    String rest = String.join(" ", words.subList(names, words.size()));
    if (rest.isEmpty() || SYNOPSIS.matcher(rest).find()) {
      assertThat(command.getCommandSpec().optionsMap().keySet())
          .containsAll(OPTION.matcher(rest).results().map(MatchResult::group).toList());
      return;
    }
    root.parseArgs(words.toArray(String[]::new));
    ParseResult parsed = command.getParseResult();
    if (parsed.matchedPositionals().stream().anyMatch(each -> each.paramLabel().equals("FILE"))) {
      tryJob(parsed);
    }
  }

  private void tryJob(ParseResult parsed) throws IOException {
    List<Object> job = new ArrayList<>();
    for (Path file : parsed.matchedPositionalValue(0, List.<Path>of())) {
      job.add(standIn(file.toString(), job.isEmpty()));
    }
    Map<String, String> asForCheck =
        Map.of("--set", "--set", "--try", "--set", "--ranks", "--ranks");
    for (OptionSpec option : parsed.matchedOptionsSet()) {
      String name = asForCheck.get(option.longestName());
      if (name != null) {
        option.originalStringValues().forEach(value -> job.addAll(List.of(name, value)));
      }
    }
    job.addAll(List.of("--set", "data.cache=" + folder));
    assertThat(Commands.check(job).get("keys").size()).isPositive();
  }

  private Path standIn(String file, boolean first) throws IOException {
    int example = file.indexOf("examples/");
    if (example >= 0) {
      return Page.ROOT.resolve(file.substring(example));
    }
    return first ? Commands.tinyJob(folder) : Files.writeString(folder.resolve("more.json"), "{}");
  }

  @Test
  void aRunResumesOnFewerRanksAndExportsAsTheManualShows() throws IOException {
    follow("checkpoints.md", line -> line.replace("=100", "=2").replace("step-200", "step-4"));
    assertThat(Files.readAllLines(folder.resolve("runs/a/metrics.jsonl"))).hasSize(4);
    assertThat(folder.resolve("my-model/model.safetensors")).isNotEmptyFile();
  }

  @Test
  void aPlanIsWrittenAndTrainedAsTheManualShows() throws IOException {
    follow(
        "stages.md",
        line ->
            line.replace("--ranks 8", "--ranks 2")
                + (line.startsWith("train") ? " --output runs/a" : ""));
    assertThat(folder.resolve("runs/a/summary.json")).isNotEmptyFile();
  }

  /** Runs the commands that a page opens with. Each line's run ends two steps after the last's. */
  private void follow(String page, UnaryOperator<String> smaller) throws IOException {
    Commands.tinyJob(folder);
    String block = Page.read(Page.ROOT.resolve("docs").resolve(page)).blocks("sh").getFirst();
    int steps = 0;
    for (String line : block.replaceAll("bin/zero4j | +#.*", "").lines().map(smaller).toList()) {
      steps += 2;
      String more = line.startsWith("train") ? " --device cpu --set train.steps=" + steps : "";
      Commands.run(
          words(line + more).stream()
              .map(
                  word -> OWN_FILE.matcher(word).matches() ? folder.resolve(word).toString() : word)
              .toList());
    }
  }

  private static List<String> words(String line) {
    return WORD.matcher(line)
        .results()
        .map(word -> word.group().replaceAll("^['\"]|['\"]$", ""))
        .toList();
  }
}
