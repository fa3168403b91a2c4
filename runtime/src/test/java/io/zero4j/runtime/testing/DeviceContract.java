package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.runtime.op.Op;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.EnumSet;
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
    for (Placement placement : EnumSet.complementOf(EnumSet.of(Placement.DISK))) {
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

  /** Adds one to the first value of pinned memory, and fails on passing {@code limit}. */
  private record Count(Buffer counter, float limit) implements HostTask {
    @Override
    public void declare(Accesses accesses) {
      accesses.writes(counter);
    }

    @Override
    public void run() {
      float value = counter.segment().get(ValueLayout.JAVA_FLOAT, 0) + 1;
      if (value > limit) {
        throw new RunFailedException("counted too far");
      }
      counter.segment().set(ValueLayout.JAVA_FLOAT, 0, value);
    }
  }

  @Test
  void aHostTaskTakesItsTurnInAStreamAndInAGraph() {
    Buffer pinned = bench.allocate(Placement.PINNED, DataType.FP32, 1);
    Buffer value = bench.zeros(DataType.FP32, 1);
    Stream stream = bench.stream();
    List<Command> countAndDouble =
        List.<Op>of(
                new Copy(value, pinned),
                new Count(pinned, Float.MAX_VALUE),
                new Copy(pinned, value),
                new Convert(value, value, true))
            .stream()
            .<Command>map(op -> new Command.Run(stream, op))
            .toList();
    try (Graph graph = device.instantiate(stream, countAndDouble)) {
      for (int round = 0; round < 5; round++) {
        countAndDouble.forEach(Command::issue);
        graph.launch();
      }
      assertThat(bench.read(value)).containsExactly(2046);
    }
  }

  @Test
  void aHostTaskThatFailsLeavesNothingWaiting() {
    Op[] counts = new Op[100];
    Arrays.fill(counts, new Count(bench.allocate(Placement.PINNED, DataType.FP32, 1), 3));
    assertThatThrownBy(() -> bench.run(counts))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContaining("counted too far");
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
