package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.op.Accesses;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** How an {@link Fp8Cast} makes its values from bf16, so that they never exist in 16 bits. */
public sealed interface Fp8Source {
  /**
   * What {@code fp8.cu} is compiled and launched with.
   *
   * @param width of what the kernel walks over
   */
  record Form(String macro, int width, boolean variant, List<@Nullable Object> arguments) {}

  Form form(int targetWidth);

  void declare(Accesses accesses);

  /** Makes a row of {@code width} values in one of the scratch arrays. */
  float[] row(long row, int width, Scratch scratch);

  /** Values as they lie. */
  record Plain(Buffer values) implements Fp8Source {
    @Override
    public Form form(int targetWidth) {
      return new Form("PLAIN", targetWidth, false, Arrays.asList(values));
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(values);
    }

    @Override
    public float[] row(long row, int width, Scratch scratch) {
      float[] into = scratch.floats(0, width);
      values.read(row * width, into, 0, width);
      return into;
    }
  }

  /** Another tensor's codes by rows, for a target with the same scale. */
  record Codes(Fp8Tensor tensor) implements Fp8Source {
    @Override
    public Form form(int targetWidth) {
      return new Form("CODES", targetWidth, false, Arrays.asList(tensor.byRows()));
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(tensor.byRows(), tensor.scale());
    }

    @Override
    public float[] row(long row, int width, Scratch scratch) {
      float[] into = scratch.floats(0, width);
      tensor.matrix().read(row * width, into, 0, width);
      return into;
    }
  }

  /** A norm's output, by rows alone. Its statistics are written, and its output is left alone. */
  record Normalized(NormForward norm) implements Fp8Source {
    @Override
    public Form form(int targetWidth) {
      return new Form(
          "NORMALIZED",
          targetWidth,
          norm.bias() != null,
          Arrays.asList(norm.input(), norm.gain(), norm.bias(), norm.statistics(), norm.epsilon()));
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(norm.input(), norm.gain(), norm.bias()).writes(norm.statistics());
    }

    @Override
    public float[] row(long row, int width, Scratch scratch) {
      return norm.row(row, scratch);
    }
  }

  /** A gated unit's output, which is left alone. */
  record Gated(SwigluForward unit) implements Fp8Source {
    @Override
    public Form form(int targetWidth) {
      return new Form("GATED", unit.width(), unit.gelu(), Arrays.asList(unit.input()));
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(unit.input());
    }

    @Override
    public float[] row(long row, int width, Scratch scratch) {
      return unit.row(row, scratch);
    }
  }

  /**
   * The gradient of a gated unit's input, which is left as it is.
   *
   * @param output where the unit's output is written again: in E4M3, by columns, at a known scale
   */
  record GatedGradient(SwigluBackward unit, @Nullable Fp8Tensor output) implements Fp8Source {
    @Override
    public Form form(int targetWidth) {
      List<@Nullable Object> arguments =
          new ArrayList<>(List.of(unit.forward().input(), unit.outputGradient()));
      arguments.addAll(outputArguments());
      return new Form("GATED_GRADIENT", unit.forward().width(), unit.forward().gelu(), arguments);
    }

    List<@Nullable Object> outputArguments() {
      return output == null
          ? Arrays.asList(null, null)
          : Arrays.asList(output.scale(), output.byColumns());
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(unit.forward().input(), unit.outputGradient());
      if (output != null) {
        accesses.reads(output.scale()).writes(output.byColumns());
      }
    }

    @Override
    public float[] row(long row, int width, Scratch scratch) {
      int half = width / 2;
      float[] both = scratch.floats(0, width);
      float[] ofUp = scratch.floats(1, half);
      float[] outputs = scratch.floats(2, half);
      unit.row(row, both, ofUp, outputs, scratch.floats(3, half));
      System.arraycopy(ofUp, 0, both, half, half);
      if (output != null) {
        output.write(row, outputs);
      }
      return both;
    }
  }
}
