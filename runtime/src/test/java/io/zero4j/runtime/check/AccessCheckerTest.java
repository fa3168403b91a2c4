package io.zero4j.runtime.check;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.MatrixBlock;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.runtime.testing.Bench;
import java.util.List;
import java.util.concurrent.Phaser;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class AccessCheckerTest {
  private final Device device = new CpuDevice(2);
  private final Bench bench = new Bench(device);
  private final Buffer input = bench.floats(DataType.FP32, 1, 2, 3, 4);
  private final Buffer output = bench.zeros(DataType.FP32, 4);
  private final Convert convert = new Convert(input, output, false);

  private record Claimed(Consumer<Accesses> claim, Consumer<Workers> body, List<Launch> launches)
      implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      claim.accept(accesses);
    }

    @Override
    public void run(Workers workers) {
      body.accept(workers);
    }
  }

  @AfterEach
  void close() {
    bench.close();
    device.close();
  }

  private void fails(Consumer<Accesses> claim, Consumer<Workers> body, String... words) {
    assertThatThrownBy(() -> bench.run(new Claimed(claim, body, List.of())))
        .hasMessageContainingAll(words);
  }

  @Test
  void aReadThatIsLeftOutIsNamed() {
    fails(it -> it.writes(output), convert::run, "undeclared access: Claimed reads fp32[4]");
  }

  @Test
  void aWriteDeclaredAsAReadIsNamedAndNotMade() {
    fails(it -> it.reads(input, output), convert::run, "Claimed writes", "among the writes");
    assertThat(output.segment().mismatch(input.segment())).isNotNegative();
  }

  @Test
  void oneElementPastWhatIsDeclaredIsTooMuch() {
    fails(it -> it.reads(input).writes(output.slice(0, 3)), convert::run, "Claimed writes");
  }

  @Test
  void piecesInAnyOrderCoverTheWhole() {
    Consumer<Accesses> pieces =
        it -> it.reads(input).writes(output.slice(1, 3)).scratch(output.slice(0, 1));
    bench.run(new Claimed(pieces, convert::run, convert.launches()));
    assertThat(bench.read(output)).containsExactly(1, 2, 3, 4);
  }

  @Test
  void aSegmentThatIsOnlyReadCannotBeWritten() {
    fails(it -> it.reads(input), _ -> input.segment().fill((byte) 0), "Claimed", "read-only");
  }

  @Test
  void workersAreHeldToTheirOpsWord() {
    Phaser both = new Phaser(2);
    fails(
        _ -> {},
        workers -> {
          Thread own = Thread.currentThread();
          workers.ranges(
              2,
              1,
              (_, _, _) -> {
                both.arriveAndAwaitAdvance();
                if (!Thread.currentThread().equals(own)) {
                  input.read(0, new float[1], 0, 1);
                }
              });
        },
        "Claimed reads");
  }

  @Test
  void blasReadsNothingUndeclared() {
    Gemm gemm = new Gemm(Matrix.of(input, 2), Matrix.of(input, 2), output);
    fails(it -> it.writes(output), gemm::run, "Claimed takes the memory of");
  }

  @Test
  void blasWritesNothingThatIsOnlyRead() {
    fails(
        it -> it.reads(input, output),
        _ -> {
          MatrixBlock square = new MatrixBlock(input.segment(), 2, 2, 2, false);
          Blas.multiply(
              1, square, square, new MatrixBlock(output.segment(), 2, 2, 2, false), false);
        },
        "Claimed",
        "read-only");
  }

  @Test
  void aKernelIsGivenNothingUndeclared() {
    assertThatThrownBy(
            () -> bench.run(new Claimed(it -> it.writes(output), _ -> {}, convert.launches())))
        .hasMessageContaining("Claimed gives its kernel convert fp32[4]");
  }
}
