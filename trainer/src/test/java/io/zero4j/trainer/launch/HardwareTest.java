package io.zero4j.trainer.launch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.config.Job.DeviceChoice;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class HardwareTest {
  private static final OptionalInt UNSET = OptionalInt.empty();

  @Test
  void autoTakesEveryGpuOrOneCpuRank() {
    Hardware gpus = Hardware.choose(DeviceChoice.AUTO, UNSET, machineWith(4), false);
    assertThat(gpus.device() + gpus.ranks()).isEqualTo("cuda4");
    Hardware none = Hardware.choose(DeviceChoice.AUTO, UNSET, machineWith(0), false);
    assertThat(none.device() + none.ranks()).isEqualTo("cpu1");
    assertThat(Hardware.choose(DeviceChoice.CPU, UNSET, machineWith(4), false).isGpu()).isFalse();
  }

  @Test
  void cudaNeverFallsBack() {
    assertThatThrownBy(() -> Hardware.choose(DeviceChoice.CUDA, UNSET, machineWith(0), false))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("doctor");
  }

  @Test
  void ranksShareACardOnlyWhenAsked() {
    OptionalInt two = OptionalInt.of(2);
    assertThatThrownBy(() -> Hardware.choose(DeviceChoice.AUTO, two, machineWith(1), false))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("ZERO4J_SHARE_GPU=1");
    assertThat(Hardware.choose(DeviceChoice.AUTO, two, machineWith(1), true).ranks()).isEqualTo(2);
  }

  @ParameterizedTest
  @CsvSource({"OMPI_COMM_WORLD_SIZE,mpirun", "SLURM_STEP_NUM_TASKS,srun", "WORLD_SIZE,torchrun"})
  void otherLaunchersAreRefusedByName(String variable, String launcher) {
    ForeignLaunchers.refuse(Map.of(variable, "1", "SLURM_NTASKS", "8"));
    assertThatThrownBy(() -> ForeignLaunchers.refuse(Map.of(variable, "2")))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(launcher, "not supported", "--ranks 2");
  }

  /** A back end that answers {@link GpuBackend#gpuCount} alone. */
  private static Optional<GpuBackend> machineWith(int gpus) {
    Class<?>[] type = {GpuBackend.class};
    return Optional.of(
        (GpuBackend)
            Proxy.newProxyInstance(GpuBackend.class.getClassLoader(), type, (_, _, _) -> gpus));
  }
}
