package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Copy;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What every device that runs ops must do. */
public abstract class DeviceContract {
  /** Large enough that a missing wait would be seen. */
  private static final int LONG = 1 << 22;

  private Device device;
  private Bench bench;

  protected abstract Device open();

  @BeforeEach
  void openDevice() {
    device = open();
    bench = new Bench(device);
  }

  @AfterEach
  void closeDevice() {
    bench.close();
    device.close();
  }

  @Test
  void memoryStartsZeroAndAligned() {
    for (Placement placement : Placement.values()) {
      Buffer buffer = bench.allocate(placement, DataType.FP32, 1001);
      assertThat(buffer.address() % Allocator.ALIGNMENT_BYTES).isZero();
      assertThat(bench.read(buffer)).containsOnly(0);
    }
  }

  @Test
  void opsOfOneStreamRunInOrder() {
    Buffer source = bench.floats(DataType.FP32, 1, 2, 3);
    Buffer sum = bench.zeros(DataType.BF16, 3);
    bench.run(
        new Convert(source, sum, true), new Clear(sum.slice(1, 1)), new Convert(source, sum, true));
    assertThat(bench.read(sum)).containsExactly(2, 2, 6);
  }

  @Test
  void anEventOrdersTwoStreams() {
    Buffer ones = ones();
    Buffer sum = bench.zeros(DataType.FP32, LONG);
    Buffer seen = bench.zeros(DataType.FP32, 1);
    try (Stream other = device.newStream("other", true);
        Event done = device.newEvent()) {
      done.synchronize();
      for (int i = 0; i < 20; i++) {
        other.launch(new Convert(ones, sum, true));
      }
      other.record(done);
      bench.stream().await(done);
      bench.run(new Copy(sum.slice(LONG - 1, 1), seen));
    }
    assertThat(bench.read(seen)).containsExactly(20);
  }

  @Test
  void aGraphRunsOnlyWhenLaunchedAndSeesNewInput() {
    Buffer input = bench.floats(DataType.FP32, 1);
    Buffer branch = bench.zeros(DataType.FP32, 1);
    Buffer sum = bench.zeros(DataType.FP32, 1);
    Stream origin = bench.stream();
    try (Stream side = device.newStream("side", true);
        Event fork = device.newEvent();
        Event join = device.newEvent();
        Graph graph =
            device.instantiate(
                origin,
                List.of(
                    new Command.Signal(origin, fork),
                    new Command.Await(side, fork),
                    new Command.Run(side, new Copy(input, branch)),
                    new Command.Signal(side, join),
                    new Command.Await(origin, join),
                    new Command.Run(origin, new Convert(branch, sum, true))))) {
      assertThat(bench.read(sum)).containsExactly(0);
      graph.launch();
      origin.launch(new Convert(sum, input, true));
      graph.launch();
      assertThat(bench.read(sum)).containsExactly(3);
    }
  }

  @Test
  void aJobThatCannotFitIsRefusedWithTheNumbers() {
    try (MemoryArena arena = new MemoryArena()) {
      arena.reserve(Category.OPTIMIZER, DataType.FP32, 1L << 42);
      assertThatThrownBy(() -> arena.commit(device))
          .isInstanceOf(BadInputException.class)
          .hasMessageContaining("optimizer 16.0 TiB");
    }
  }

  @Test
  void freedMemoryCannotBeUsed() {
    Buffer buffer;
    try (MemoryArena arena = new MemoryArena()) {
      buffer = arena.reserve(Category.BUFFERS, DataType.FP32, 4);
      arena.commit(device);
    }
    assertThatThrownBy(buffer::address).hasMessageContaining("no memory");
  }

  private Buffer ones() {
    float[] ones = new float[LONG];
    Arrays.fill(ones, 1);
    return bench.floats(DataType.FP32, ones);
  }
}
