package io.zero4j.sharding;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.sharding.optim.SplitMasters;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SplitMastersTest {
  /** As bits: around ties of both signs, at the ends of the range, and NaNs that would carry. */
  @ParameterizedTest
  @CsvSource({
    "3f807fff, 3f800000",
    "3f808000, 3f810000",
    "bf818000, bf820000",
    "bf80ffff, bf810000",
    "00000001, 00000000",
    "80000000, 80000000",
    "7f7fffff, 7f800000",
    "ff800000, ff800000",
    "7fffffff, 7fc00000",
    "7f800001, 7fc00000"
  })
  void aMasterIsKeptExactlyAndItsWeightIsTheNearest(String master, String weight) {
    try (Device device = new CpuDevice(1);
        Bench bench = new Bench(device)) {
      SplitMasters split =
          new SplitMasters(bench.zeros(DataType.BF16, 1), bench.zeros(DataType.BF16, 1));
      Buffer joined = bench.zeros(DataType.FP32, 1);
      bench.run(
          new SplitMasters.Move(split, bench.floats(DataType.FP32, value(master)), true),
          new SplitMasters.Move(split, joined, false));
      assertThat(bench.read(joined)).isEqualTo(new double[] {value(master)});
      assertThat(bench.read(split.weights())).isEqualTo(new double[] {value(weight)});
    }
  }

  private static float value(String bits) {
    return Float.intBitsToFloat(Integer.parseUnsignedInt(bits, 16));
  }
}
