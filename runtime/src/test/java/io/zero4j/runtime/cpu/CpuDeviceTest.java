package io.zero4j.runtime.cpu;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.check.RaceChecker;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.DeviceContract;
import org.junit.jupiter.api.Test;

class CpuDeviceTest extends DeviceContract {
  @Override
  protected Device open() {
    return new RaceChecker(new CpuDevice(2));
  }

  @Test
  void aFailedOpIsReportedByEveryLaterWait() {
    try (Device device = open();
        Bench bench = new Bench(device)) {
      Op broken = new Convert(bench.ints(1), bench.zeros(DataType.FP32, 1), false);
      assertThatThrownBy(() -> bench.run(broken))
          .isInstanceOf(RunFailedException.class)
          .hasMessageContaining("Convert failed");
      assertThatThrownBy(bench.stream()::synchronize).hasMessageContaining("Convert failed");
    }
  }
}
