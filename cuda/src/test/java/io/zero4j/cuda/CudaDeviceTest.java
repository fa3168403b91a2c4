package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.DeviceContract;
import java.lang.foreign.ValueLayout;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("gpu")
class CudaDeviceTest extends DeviceContract {
  /** Runs given launches, and has no Java body. */
  private record Launches(List<Launch> launches) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {}

    @Override
    public void run(Workers workers) {
      throw new UnsupportedOperationException();
    }
  }

  private static final Kernel ECHO = Kernel.of(CudaDeviceTest.class, "echo.cu", "echo");

  @Override
  protected Device open() {
    return Bench.openGpu();
  }

  @Test
  void everyLibraryIsFound() {
    assertThat(new CudaBackend().inspect()).hasSize(7).allMatch(GpuBackend.Component::usable);
  }

  @Test
  void aKernelGetsItsArgumentsMuchSharedMemoryAndPinnedMemory() {
    try (Device device = open();
        Bench bench = new Bench(device)) {
      Buffer seen = bench.allocate(Placement.STAGING, DataType.FP64, 5);
      device.annotate("echo");
      bench.run(
          new Launches(
              List.of(
                  ECHO.launch(1, 1, seen, -3, 1L << 40, 0.5f, 0.1, null).withSharedBytes(60_000))));
      assertThat(seen.segment().toArray(ValueLayout.JAVA_DOUBLE))
          .containsExactly(-3, 0x1p40, 0.5, 0.1, 1);
    }
  }

  @Test
  void anArgumentOfTheWrongSizeIsRefused() {
    try (Device device = open();
        Bench bench = new Bench(device)) {
      Op op =
          new Launches(
              List.of(ECHO.launch(1, 1, bench.zeros(DataType.FP64, 5), -3, 4, 0.5f, 0.1, null)));
      assertThatThrownBy(() -> bench.run(op))
          .hasMessageContainingAll("echo.cu", "[8, 4, 8, 4, 8, 8]", "[8, 4, 4, 4, 8, 8]");
    }
  }

  @Test
  void memoryThatCannotBePinnedIsRefusedWithTheNumbers() {
    try (Device device = open()) {
      assertThatThrownBy(() -> device.allocate(Placement.PINNED, 1L << 46))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("cannot pin " + (1L << 46) + " bytes", "free");
    }
  }

  @Test
  void aFailedOpIsReportedByEveryLaterWait() {
    try (Device device = open();
        Bench bench = new Bench(device)) {
      assertThatThrownBy(() -> bench.run(tooManyThreads()))
          .isInstanceOf(RunFailedException.class)
          .hasMessageContainingAll("Launches", "cuLaunchKernel");
      assertThatThrownBy(bench.stream()::synchronize).hasMessageContaining("cuLaunchKernel");
    }
  }

  @Test
  void aFailedCaptureLeavesItsStreamsUsable() {
    try (Device device = open();
        Bench bench = new Bench(device);
        Stream side = device.newStream("side", true);
        Event fork = device.newEvent()) {
      Buffer values = bench.floats(DataType.FP32, 1, 2);
      List<Command> commands =
          List.of(
              new Command.Signal(bench.stream(), fork),
              new Command.Await(side, fork),
              new Command.Run(side, new Clear(values)),
              new Command.Run(side, tooManyThreads()));
      assertThatThrownBy(() -> device.instantiate(bench.stream(), commands))
          .hasMessageContaining("cuLaunchKernel");
      side.launch(new Clear(values.slice(0, 1)));
      side.synchronize();
      assertThat(bench.read(values)).containsExactly(0, 2);
    }
  }

  @Test
  void aCallersStreamIsOrderedByEventsAndStaysOpen() {
    try (Device device = open();
        Bench bench = new Bench(device);
        Stream callers = device.newStream("caller", false);
        Event done = device.newEvent()) {
      Buffer value = bench.floats(DataType.FP32, 1);
      callers.launch(new Convert(value, value, true));
      try (Stream view = device.foreignStream(CudaStream.of(callers).handle().address())) {
        view.record(done);
      }
      bench.stream().await(done);
      assertThat(bench.read(value)).containsExactly(2);
      callers.synchronize();
    }
  }

  private static Op tooManyThreads() {
    return new Launches(List.of(ECHO.launch(1, 4096, null, 0, 0L, 0f, 0.0, null)));
  }
}
