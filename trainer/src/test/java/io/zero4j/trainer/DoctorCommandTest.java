package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.device.GpuBackend.Component;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DoctorCommandTest {
  @Test
  void runsEachComponentAndLeavesNothing(@TempDir Path folder) {
    assertThat(Invocation.of("doctor --disk", folder).succeeded().out())
        .containsPattern("found +Vector API")
        .containsPattern("found +OpenBLAS")
        .containsPattern("found +tokenizers")
        .containsPattern("direct I/O +(works|fails) in \\Q" + folder + "\\E")
        .contains(
            "CUDA runtime 13.0+", "NVRTC 13.0+", "cuBLASLt 13.0+", "cuDNN 9.6+", "NCCL 2.28+");
    assertThat(folder).isEmptyDirectory();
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
