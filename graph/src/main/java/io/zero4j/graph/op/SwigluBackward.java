package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Replaces a SwiGLU's input by its gradient. In the same pass it writes the output again, which
 * therefore need not be kept.
 */
public record SwigluBackward(SwigluForward forward, Buffer outputGradient) implements KernelOp {
  public SwigluBackward {
    KernelLaunches.checkSize(forward.output().elements(), outputGradient);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(outputGradient).writes(forward.input(), forward.output());
  }

  @Override
  public long rereadBytes() {
    return forward.input().bytes();
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(forward.rows(), SwigluForward.ROWS_PER_TASK, this::runRows);
  }

  private void runRows(long first, long end, Scratch scratch) {
    int width = forward.width();
    float[] x = scratch.floats(0, width);
    float[] y = scratch.floats(1, width);
    float[] outputs = scratch.floats(2, width);
    float[] slopes = scratch.floats(3, width);
    for (long row = first; row < end; row++) {
      row(row, x, y, outputs, slopes);
      forward.output().write(row * width, outputs, 0, width);
      forward.input().write(2 * row * width, x, 0, width);
      forward.input().write((2 * row + 1) * width, y, 0, width);
    }
  }

  /** Leaves the gradients of a row's halves in {@code x} and {@code y}, beside its output. */
  void row(long row, float[] x, float[] y, float[] outputs, float[] slopes) {
    int width = forward.width();
    forward.read(row, x, y);
    outputGradient.read(row * width, slopes, 0, width);
    boolean gelu = forward.gelu();
    float linear = gelu ? GeluForward.LINEAR : 1;
    float cubic = gelu ? GeluForward.CUBIC : 0;
    SwigluForward.gate(x, outputs, width, gelu);
    for (int i = 0; i < width; i++) {
      float gate = outputs[i];
      float silu = x[i] * gate;
      outputs[i] = silu * y[i];
      x[i] = slopes[i] * y[i] * (gate + silu * (1 - gate) * (linear + 3 * cubic * x[i] * x[i]));
      y[i] = slopes[i] * silu;
    }
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        forward.launch("swiglu_backward", forward.input(), forward.output(), outputGradient));
  }
}
