package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CudaBackendTest {
  /**
   * Uses the back end as a job and {@code doctor} do, and prints what the process then has loaded.
   */
  static final class WithoutGpu {
    public static void main(String[] arguments) throws IOException {
      GpuBackend backend = GpuBackend.find().orElseThrow();
      System.out.println(backend.gpuCount() + " GPUs");
      System.out.println(backend.inspect().getFirst());
      System.out.println(
          catchThrowable(
              () ->
                  backend.open(new GpuBackend.Options(0, false, Duration.ofSeconds(1), Map.of()))));
      System.out.println(Files.readString(Path.of("/proc/self/maps")));
    }
  }

  @Test
  void withoutAGpuItRefusesAndLoadsNoPreset(@TempDir Path folder) throws Exception {
    try (ChildJvm child =
        ChildJvm.start(
            folder.resolve("log"),
            environment -> environment.put("CUDA_VISIBLE_DEVICES", ""),
            WithoutGpu.class)) {
      assertThat(child.output())
          .contains(
              "0 GPUs",
              "NVIDIA driver, usable=false",
              "BadInputException: no GPU can be used",
              "run on the CPU",
              "libjvm.so")
          .doesNotContain("libjnicudart", "libjnijavacpp", "libcudart")
          .endsWith("exit 0");
    }
  }

  @Test
  void ranksShareACardOnlyWhenAsked() {
    assertThat(CudaBackend.cardOf(1, 2, false)).isEqualTo(1);
    assertThat(CudaBackend.cardOf(5, 2, true)).isEqualTo(1);
    assertThatThrownBy(() -> CudaBackend.cardOf(2, 2, false))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("ZERO4J_SHARE_GPU=1");
  }

  @Test
  void anOlderCudnnMasksAPartialTile() {
    assertThat(PaddingMask.isNeeded(91_500, 100)).isTrue();
    assertThat(PaddingMask.isNeeded(91_500, 1024)).isFalse();
    assertThat(PaddingMask.isNeeded(91_501, 100)).isFalse();
  }

  @Test
  void aReplacedBudgetIsReported() {
    assertThat(NcclCommunicator.describeBudget(4, null, false)).isEqualTo("4");
    assertThat(NcclCommunicator.describeBudget(4, "4", false)).isEqualTo("4");
    assertThat(NcclCommunicator.describeBudget(4, "16", true))
        .isEqualTo("16 (the user's NCCL_MAX_CTAS replaces the budget of 4)");
  }
}
