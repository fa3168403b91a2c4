package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Turns the gradient of a GELU's output into that of its input, in place. In the same pass it
 * writes the output again, which therefore need not be kept, and sums the new gradient's columns.
 */
public record GeluBackward(GeluForward forward, Buffer gradient, PartialSums sums)
    implements KernelOp {
  public GeluBackward {
    KernelLaunches.checkSize(forward.input().elements(), gradient);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(forward.input()).writes(forward.output(), gradient, sums.buffer());
  }

  @Override
  public long rereadBytes() {
    return gradient.bytes();
  }

  @Override
  public void run(Workers workers) {
    sums.forEachSlab(gradient, workers, this::runSlab);
  }

  private void runSlab(long slab, long firstRow, long endRow, Scratch scratch) {
    int width = sums.width();
    float[] totals = sums.start(scratch, 0);
    float[] x = scratch.floats(1, width);
    float[] gates = scratch.floats(2, width);
    float[] slopes = scratch.floats(3, width);
    for (long at = firstRow * width; at < endRow * width; at += width) {
      forward.input().read(at, x, 0, width);
      gradient.read(at, slopes, 0, width);
      GeluForward.gate(x, gates, width);
      multiplyByDerivative(slopes, x, gates, width);
      gradient.write(at, slopes, 0, width);
      Simd.add(slopes, 0, totals, 0, width);
      GeluForward.multiply(x, gates, width);
      forward.output().write(at, x, 0, width);
    }
    sums.write(slab, totals);
  }

  private static void multiplyByDerivative(float[] slopes, float[] x, float[] gates, int count) {
    for (int i = 0; i < count; i++) {
      float inner = GeluForward.LINEAR + 3 * GeluForward.CUBIC * x[i] * x[i];
      slopes[i] *= gates[i] * (1 + x[i] * (1 - gates[i]) * inner);
    }
  }

  @Override
  public List<Launch> launches() {
    return List.of(sums.launch("gelu_backward", forward.input(), forward.output(), gradient));
  }
}
