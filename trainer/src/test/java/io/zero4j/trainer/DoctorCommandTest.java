package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.nio.file.ExtendedOpenOption;
import io.zero4j.runtime.device.GpuBackend.Component;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DoctorCommandTest {
  @Test
  void runsEachComponentAndLeavesNothing(@TempDir Path folder) throws Exception {
    List<String> command = new ArrayList<>(List.of("env", "CUDA_VISIBLE_DEVICES="));
    command.addAll(MainTest.launched("doctor", "--disk", folder.toString()));
    String report = MainTest.output(command);
    assertThat(folder).isEmptyDirectory();
    assertThat(report.lines().map(line -> line.strip().replaceAll(" +", " ")))
        .contains(
            "found Vector API in use",
            "found OpenBLAS multiplies matrices",
            "found tokenizers encodes text",
            "missing CUDA runtime 13.0+ not checked: it needs the driver",
            "missing NVRTC 13.0+ not checked: it needs the driver",
            "missing cuBLASLt 13.0+ not checked: it needs the driver",
            "missing cuDNN 9.6+ not checked: it needs the driver",
            "missing NCCL 2.28+ not checked: it needs the driver");
    String direct =
        takesDirectIo(folder) ? "found +direct I/O +works" : "missing +direct I/O +fails";
    assertThat(report)
        .containsPattern(direct + " in \\Q" + folder + "\\E")
        .containsPattern("missing +NVIDIA driver")
        .containsPattern("found +MPI +Open MPI")
        .contains("CPU: ready", "GPU: none found");
  }

  private static boolean takesDirectIo(Path folder) {
    try (FileChannel _ =
        FileChannel.open(
            folder.resolve("probe"),
            StandardOpenOption.CREATE,
            StandardOpenOption.WRITE,
            ExtendedOpenOption.DIRECT)) {
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  @Test
  void aFolderThatTakesNoFileIsAFindingAndNoFailure() {
    assertThat(Invocation.of("doctor --disk /proc").succeeded().out())
        .containsPattern("missing +direct I/O +not checked, since no file can be made in /proc");
  }

  @Test
  void refusesADiskThatIsNoFolder(@TempDir Path folder) {
    Invocation.of("doctor --disk", folder.resolve("absent")).refused("--disk", "not a folder");
  }

  @Test
  void theVerdictNamesTheNextStep() {
    assertThat(verdict(2, true, true)).isEqualTo("ready, with 2 cards.");
    assertThat(verdict(1, true, false)).contains("not ready", "INSTALL").doesNotContain("driver");
    assertThat(verdict(1, false, false)).contains("not ready", "driver 580", "INSTALL");
    assertThat(verdict(0, false, false)).contains("none found", "driver 580", "INSTALL");
  }

  private static String verdict(int gpus, boolean driver, boolean library) {
    return DoctorCommand.verdict(
        gpus,
        List.of(new Component("first", driver, ""), new Component("second", library, "")),
        "INSTALL");
  }
}
