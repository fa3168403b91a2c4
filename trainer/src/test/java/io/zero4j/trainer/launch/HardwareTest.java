package io.zero4j.trainer.launch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.config.Job.DeviceChoice;
import io.zero4j.engine.Zero;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.device.GpuBackend;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;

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

  @Test
  void farMoreRanksThanCoresAreRefusedWithTheLimit() {
    for (DeviceChoice choice : DeviceChoice.values()) {
      int gpus = choice == DeviceChoice.CUDA ? 1 : 0;
      assertThatThrownBy(
              () -> Hardware.choose(choice, OptionalInt.of(10_000), machineWith(gpus), true))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("10000 ranks", "the limit of");
    }
    assertThatThrownBy(() -> Zero.spawn(10_000, _ -> {})).hasMessageContaining("the limit of");
    assertThat(Hardware.choose(DeviceChoice.CPU, OptionalInt.of(64), machineWith(0), false).ranks())
        .isEqualTo(64);
  }

  @Test
  void aLauncherDecidesTheRanks() {
    LaunchEnvironment launch =
        LaunchEnvironment.detect(Map.of("RANK", "3", "WORLD_SIZE", "16")).orElseThrow();
    assertThat(
            Hardware.under(launch, DeviceChoice.AUTO, OptionalInt.empty(), machineWith(8)).ranks())
        .isEqualTo(16);
    assertThatThrownBy(
            () -> Hardware.under(launch, DeviceChoice.AUTO, OptionalInt.of(8), machineWith(8)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("is 8", "16 processes");
  }

  /** A back end that answers {@link GpuBackend#gpuCount} alone. */
  static Optional<GpuBackend> machineWith(int gpus) {
    Class<?>[] type = {GpuBackend.class};
    return Optional.of(
        (GpuBackend)
            Proxy.newProxyInstance(GpuBackend.class.getClassLoader(), type, (_, _, _) -> gpus));
  }
}
