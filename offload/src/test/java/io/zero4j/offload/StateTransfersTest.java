package io.zero4j.offload;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.offload.disk.DiskSettings;
import io.zero4j.offload.disk.SwapFiles;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class StateTransfersTest {
  private static final int ELEMENTS = 11_111;

  @TempDir Path folder;

  /** Runs each op as it is issued. */
  private record AtOnce(Workers workers) implements Lanes {
    @Override
    public void issue(Lane lane, Op op) {
      ((HostOp) op).run(workers);
    }

    @Override
    public void awaitOnHost(Buffer buffer) {}
  }

  @ParameterizedTest
  @EnumSource(Tier.class)
  void anyRangeGoesThereAndBackThroughTheSmallestBuffers(Tier tier) {
    try (Device device = new CpuDevice(1);
        Workers workers = new Workers(2);
        MemoryArena arena = new MemoryArena();
        SwapFiles files = new SwapFiles(arena, new DiskSettings(1, 2, Duration.ofSeconds(20)))) {
      StoredBuffer state =
          new StoredBuffer(
              tier,
              tier == Tier.DISK
                  ? files.reserve(folder, Category.OPTIMIZER, DataType.FP32, ELEMENTS)
                  : arena.reserve(Category.OPTIMIZER, DataType.FP32, ELEMENTS));
      Buffer passing = arena.reserve(Category.BUFFERS, DataType.FP32, ELEMENTS);
      StateTransfers transfers =
          new StateTransfers(new AtOnce(workers), files, workers, StateTransfers.TILE_GRAIN, 0);
      transfers.expectOnDevice(List.of(state));
      transfers.reserve(arena);
      arena.commit(device);
      files.open();

      float[] expected = new float[ELEMENTS];
      SplittableRandom random = new SplittableRandom(1);
      for (int round = 1; round <= 40; round++) {
        int first = random.nextInt(ELEMENTS);
        int count = round % 4 == 0 ? ELEMENTS - first : random.nextInt(ELEMENTS - first);
        for (int i = first; i < first + count; i++) {
          expected[i] = round * ELEMENTS + i;
        }
        passing.write(0, expected, first, count);
        transfers.put(passing.slice(0, count), state.slice(first, count));
        int from = random.nextInt(first + 1);
        transfers.fetch(state.slice(from, ELEMENTS - from), passing.slice(0, ELEMENTS - from));
        assertThat(passing.slice(0, ELEMENTS - from).segment().toArray(ValueLayout.JAVA_FLOAT))
            .isEqualTo(Arrays.copyOfRange(expected, from, ELEMENTS));
      }
    }
  }
}
