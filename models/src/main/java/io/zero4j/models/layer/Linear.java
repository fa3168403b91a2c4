package io.zero4j.models.layer;

import io.zero4j.models.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A matrix product, with a bias or without. */
public final class Linear {
  private final Parameter weight;
  private final @Nullable Parameter bias;
  private final boolean outputsByInputs;

  private Linear(Parameter weight, @Nullable Parameter bias, boolean outputsByInputs) {
    this.weight = weight;
    this.bias = bias;
    this.outputsByInputs = outputsByInputs;
  }

  /** A layer whose weight has a row for each input, as GPT-2's have. */
  public static Linear inputsByOutputs(Parameter weight, @Nullable Parameter bias) {
    return new Linear(weight, bias, false);
  }

  /** A layer whose weight has a row for each output, as PyTorch's have. Padding adds outputs. */
  public static Linear outputsByInputs(Parameter weight, @Nullable Parameter bias) {
    return new Linear(weight, bias, true);
  }

  public List<Parameter> parameters() {
    return bias == null ? List.of(weight) : List.of(weight, bias);
  }

  /** Writes {@code input * weight + bias}. */
  public void forward(Scope scope, Buffer input, Buffer output) {
    forward(scope, input, output, null);
  }

  /** Writes {@code input * weight + bias + residual}. */
  public void forward(Scope scope, Buffer input, Buffer output, @Nullable Buffer residual) {
    Buffer biases = bias == null ? null : scope.weights(bias);
    scope.launch(new Gemm(Matrix.of(input, inputs()), matrix(scope), output, biases, residual));
  }

  public void inputGradient(Scope scope, Buffer outputGradient, Buffer inputGradient) {
    scope.launch(
        new Gemm(Matrix.of(outputGradient, outputs()), matrix(scope).transpose(), inputGradient));
  }

  public void weightGradient(Scope scope, Buffer input, Buffer outputGradient) {
    Matrix in = Matrix.of(input, inputs());
    Matrix out = Matrix.of(outputGradient, outputs());
    Lease.Gradient gradient = scope.gradient(weight);
    Buffer earlier = gradient.add() ? gradient.buffer() : null;
    scope.launch(
        outputsByInputs
            ? new Gemm(out.transpose(), in, gradient.buffer(), null, earlier)
            : new Gemm(in.transpose(), out, gradient.buffer(), null, earlier));
  }

  /** Takes the bias's gradient from the column sums of the output's gradient. */
  public void biasGradient(Scope scope, PartialSums sums) {
    if (bias != null) {
      scope.gradientFrom(sums, bias);
    }
  }

  long inputs() {
    return outputsByInputs ? storedColumns() : storedRows();
  }

  long outputs() {
    return outputsByInputs ? storedRows() : storedColumns();
  }

  private long storedRows() {
    return weight.paddedElements() / storedColumns();
  }

  private long storedColumns() {
    return weight.shape().getLast();
  }

  /** The weights, as inputs by outputs. */
  private Matrix matrix(Scope scope) {
    Matrix stored = Matrix.of(scope.weights(weight), storedColumns());
    return outputsByInputs ? stored.transpose() : stored;
  }
}
