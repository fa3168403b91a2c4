package io.zero4j.trainer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.trainer.launch.QuietStart;
import io.zero4j.trainer.launch.RankProcesses;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class MainTest {
  @ParameterizedTest
  @ValueSource(strings = {"", "train", "check", "export", "doctor"})
  void helpShowsExamplesThatParse(String command) {
    String help = Invocation.of(command, "--help").succeeded().out();
    List<String> examples = help.lines().filter(line -> line.startsWith("  zero4j ")).toList();
    assertThat(help).containsOnlyOnce("Examples:");
    assertThat(examples).isNotEmpty().allMatch(line -> line.startsWith("  zero4j " + command));
    for (String example : examples) {
      String[] words = example.strip().split(" ");
      assertThat(Main.commandLine().parseArgs(Arrays.copyOfRange(words, 1, words.length)).errors())
          .isEmpty();
    }
  }

  @ParameterizedTest
  @CsvSource({"--overw, --overwrite", "--device cu, cuda"})
  void bashCompletes(String typed, String completed, @TempDir Path folder) throws Exception {
    Path script =
        Files.writeString(
            folder.resolve("complete"),
            Invocation.of("completion").succeeded().out()
                + """

                COMP_LINE='zero4j train %s'
                COMP_WORDS=($COMP_LINE)
                COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                compopt() { :; } # It works only at a terminal.
                _complete_zero4j
                echo "${COMPREPLY[@]}"
                """
                    .formatted(typed));
    assertThat(output(List.of("bash", script.toString()))).isEqualTo(completed + "\n");
  }

  @Test
  void theLaunchersOptionsDrawNoWarningFromTheJvm() throws Exception {
    assertThat(output(launched("--version"))).startsWith("zero4j ").hasLineCount(1);
  }

  @ParameterizedTest
  @CsvSource({
    "-Xmx1k, heap",
    "--add-modules=absent, Module absent not found",
    "org.example.Absent, Could not find or load main class"
  })
  void aJvmThatCannotStartSaysWhy(String option, String cause) throws Exception {
    List<String> command = launched("--version");
    command.add(command.size() - 2, option);
    Process process = new ProcessBuilder(command).start();
    assertThat(new String(process.getErrorStream().readAllBytes(), UTF_8))
        .contains(cause)
        .doesNotContain("incubator");
    assertThat(process.waitFor()).isEqualTo(1);
  }

  @Test
  void aJobAndItsChildGetTheRealStandardErrorAndNoNotice(@TempDir Path folder) throws Exception {
    Path log = folder.resolve("log");
    List<String> command = launched();
    command.set(command.size() - 1, ErrorTarget.class.getName());
    Process process = new ProcessBuilder(command).redirectError(log.toFile()).start();
    assertThat(process.waitFor()).isZero();
    String real = log.toRealPath().toString();
    assertThat(Files.readAllLines(log)).containsExactly(real, real);
  }

  /** Says on standard error where that leads, and has one rank do the same. */
  static final class ErrorTarget {
    private ErrorTarget() {}

    static void main() throws Exception {
      QuietStart.end();
      System.err.println(Files.readSymbolicLink(Path.of("/proc/self/fd/2")));
      if (RankProcesses.child().isEmpty()) {
        RankProcesses.run(ErrorTarget.class, List.of(), 1, Path.of(""), false);
      }
      System.exit(0);
    }
  }

  @ParameterizedTest
  @CsvSource({"train, true", "bench, true", "doctor, true", "check, false", "--version, false"})
  void aCommandThatRunsAModelGetsTheVectorApiQuietly(
      String command, boolean gets, @TempDir Path bundle) throws Exception {
    String options = output(List.of("bash", launcher(bundle, "echo \"$@\""), command));
    assertThat(options.contains("--add-modules=jdk.incubator.vector")).as(options).isEqualTo(gets);
    assertThat(options.contains("-Dzero4j.quiet.stderr=")).as(options).isEqualTo(gets);
  }

  @Test
  void theLauncherRefusesAnAbsentCudaFolder(@TempDir Path bundle) throws Exception {
    String variable = "ZERO4J_CUDA_LIBS=" + bundle.resolve("absent");
    assertThat(output(List.of("env", variable, "bash", launcher(bundle, "echo started"))))
        .startsWith("zero4j: ZERO4J_CUDA_LIBS")
        .doesNotContain("started");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"A=1", "LANG=C", "LC_ALL=POSIX", "LANG=xx_XX.UTF-8", "LANG=C.UTF-8 LC_TIME=xx"})
  void theLauncherGivesTheJvmALocaleWithAccents(String variables, @TempDir Path bundle)
      throws Exception {
    String command = "env -i PATH=\"$PATH\" " + variables + " bash \"$0\" 2>/dev/null";
    assertThat(output(List.of("sh", "-c", command, launcher(bundle, "locale charmap 2>&1"))))
        .isEqualTo("UTF-8\n");
  }

  @Test
  void aTildeFollowsHomeInAnArgumentAndInAKey(@TempDir Path home) throws Exception {
    Files.writeString(
        home.resolve("job.yaml"),
        """
        {model: {path: ~/absent}, data: {format: random, sequence_length: 8}, train: {steps: 1},
         train_batch_size: 1, optimizer: {type: SGD}}
        """);
    Files.createDirectory(home.resolve("~"));
    List<String> command = new ArrayList<>(List.of("env", "HOME=" + home));
    command.addAll(RankProcesses.javaLikeThis());
    command.addAll(List.of(Main.class.getName(), "check", "~/job.yaml", "--device", "cpu"));
    assertThat(output(command)).contains(home.resolve("absent") + " is not a folder");
  }

  /** The launcher of a bundle whose JVM is a line of shell. */
  private static String launcher(Path bundle, String java) throws Exception {
    Path bin = Files.createDirectory(bundle.resolve("bin"));
    for (String name : List.of("zero4j", "launch.sh", "quiet-java")) {
      Files.copy(Path.of("..", "bin", name), bin.resolve(name));
    }
    Path script = Files.createDirectories(bundle.resolve("jre/bin")).resolve("java");
    assertThat(Files.writeString(script, "#!/bin/sh\n" + java).toFile().setExecutable(true))
        .isTrue();
    return bin.resolve("zero4j").toString();
  }

  /** The command line in a JVM with the launcher's options, and no others. */
  static List<String> launched(String... arguments) {
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of("..", "bin", "quiet-java").toAbsolutePath().toString(),
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "@" + Path.of("..", "bin", "jvm.options"),
                "--add-modules=jdk.incubator.vector",
                "-cp",
                System.getProperty("java.class.path"),
                Main.class.getName()));
    command.addAll(List.of(arguments));
    return command;
  }

  static String output(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    return new String(process.getInputStream().readAllBytes(), UTF_8);
  }
}
