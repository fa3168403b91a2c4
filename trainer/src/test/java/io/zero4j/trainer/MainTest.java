package io.zero4j.trainer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.trainer.launch.RankProcesses;
import java.nio.file.Files;
import java.nio.file.Path;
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
    List<String> command = RankProcesses.javaLikeThis();
    command.addAll(List.of(Main.class.getName(), "--version"));
    assertThat(output(command)).startsWith("zero4j ").hasLineCount(1);
  }

  @Test
  void theLauncherWarnsOfAnAbsentCudaFolderAndGoesOn(@TempDir Path bundle) throws Exception {
    Path bin = Files.createDirectory(bundle.resolve("bin"));
    for (String name : List.of("zero4j", "launch.sh")) {
      Files.copy(Path.of("..", "bin", name), bin.resolve(name));
    }
    Files.createSymbolicLink(
        Files.createDirectories(bundle.resolve("jre/bin")).resolve("java"), Path.of("/bin/echo"));
    String variable = "ZERO4J_CUDA_LIBS=" + bundle.resolve("absent");
    assertThat(output(List.of("env", variable, "bash", bin + "/zero4j", "doctor")))
        .startsWith("warning: ZERO4J_CUDA_LIBS")
        .endsWith(Main.class.getName() + " doctor\n");
  }

  private static String output(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    return new String(process.getInputStream().readAllBytes(), UTF_8);
  }
}
