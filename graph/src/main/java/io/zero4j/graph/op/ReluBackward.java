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
 * Turns the gradient of a ReLU's output into that of its input, in place, and sums the new
 * gradient's columns.
 */
public record ReluBackward(Buffer output, Buffer gradient, PartialSums sums) implements KernelOp {
  public ReluBackward {
    KernelLaunches.checkSize(output.elements(), gradient);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(output).writes(gradient, sums.buffer());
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
    float[] outputs = scratch.floats(1, width);
    float[] slopes = scratch.floats(2, width);
    for (long at = firstRow * width; at < endRow * width; at += width) {
      output.read(at, outputs, 0, width);
      gradient.read(at, slopes, 0, width);
      for (int i = 0; i < width; i++) {
        slopes[i] = outputs[i] > 0 ? slopes[i] : 0;
      }
      gradient.write(at, slopes, 0, width);
      Simd.add(slopes, 0, totals, 0, width);
    }
    sums.write(slab, totals);
  }

  @Override
  public List<Launch> launches() {
    return List.of(sums.launch("relu_backward", output, gradient));
  }
}
