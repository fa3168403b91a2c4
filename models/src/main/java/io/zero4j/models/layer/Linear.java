package io.zero4j.models.layer;

import io.zero4j.models.op.FinishSums;
import io.zero4j.models.op.PartialSums;
import io.zero4j.models.op.SumColumns;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A matrix product, with a bias or without. No work is done for the gradient of what is frozen. */
public final class Linear {
  private final Stack weight;
  private final @Nullable Stack bias;
  private final boolean outputsByInputs;

  private Linear(List<Parameter> weights, List<Parameter> biases, boolean outputsByInputs) {
    this.weight = new Stack(List.copyOf(weights));
    this.bias = biases.isEmpty() ? null : new Stack(List.copyOf(biases));
    this.outputsByInputs = outputsByInputs;
  }

  /** A layer whose weight has a row for each input, as GPT-2's have. */
  public static Linear inputsByOutputs(Parameter weight, Parameter bias) {
    return new Linear(List.of(weight), List.of(bias), false);
  }

  /**
   * Layers whose weights have a row for each output, as PyTorch's have. They take the same input,
   * and one product writes their outputs side by side. Padding adds outputs.
   *
   * @param biases one for each weight, or none
   */
  public static Linear outputsByInputs(List<Parameter> weights, List<Parameter> biases) {
    return new Linear(weights, biases, true);
  }

  /** In the order in which a unit must list them. */
  public List<Parameter> parameters() {
    List<Parameter> all = new ArrayList<>(weight.parts());
    all.addAll(bias == null ? List.of() : bias.parts());
    return all;
  }

  /** The staging memory that its scopes need. */
  public long stagingElements() {
    return weight.stagingElements() + (bias == null ? 0 : bias.stagingElements());
  }

  /** Writes {@code input * weight + bias}. */
  public void forward(Scope scope, Buffer input, Buffer output) {
    forward(scope, input, output, null);
  }

  /** Writes {@code input * weight + bias + residual}. */
  public void forward(Scope scope, Buffer input, Buffer output, @Nullable Buffer residual) {
    Buffer biases = bias == null ? null : bias.weights(scope, weight.stagingElements());
    scope.launch(new Gemm(Matrix.of(input, inputs()), matrix(scope), output, biases, residual));
  }

  public void inputGradient(Scope scope, Buffer outputGradient, Buffer inputGradient) {
    scope.launch(
        new Gemm(Matrix.of(outputGradient, outputs()), matrix(scope).transpose(), inputGradient));
  }

  /** Runs aside, since nothing in backward reads its result. */
  public void weightGradient(Scope scope, Buffer input, Buffer outputGradient) {
    Matrix in = Matrix.of(input, inputs());
    Matrix out = Matrix.of(outputGradient, outputs());
    weight.gradient(
        scope,
        gradient -> {
          Buffer earlier = gradient.add() ? gradient.buffer() : null;
          scope.launchAside(
              outputsByInputs
                  ? new Gemm(out.transpose(), in, gradient.buffer(), null, earlier)
                  : new Gemm(in.transpose(), out, gradient.buffer(), null, earlier));
        });
  }

  /** Sums the columns of the output's gradient, if {@link #biasGradient} will need them. */
  public void sumForBias(Scope scope, Buffer outputGradient, PartialSums sums) {
    if (bias != null && !bias.isFrozen()) {
      scope.launchAside(new SumColumns(outputGradient, sums));
    }
  }

  /** Takes the bias's gradient from the column sums of the output's gradient. */
  public void biasGradient(Scope scope, PartialSums sums) {
    if (bias == null) {
      return;
    }
    boolean staged = !bias.isWhole();
    bias.gradient(
        scope,
        gradient -> {
          FinishSums.Sum sum = new FinishSums.Sum(sums, gradient.buffer(), gradient.add());
          if (staged) {
            scope.launch(new FinishSums(List.of(sum)));
          } else {
            scope.finishLater(sum);
          }
        });
  }

  long inputs() {
    return outputsByInputs ? storedColumns() : storedRows();
  }

  long outputs() {
    return outputsByInputs ? storedRows() : storedColumns();
  }

  private long storedRows() {
    return weight.elements() / storedColumns();
  }

  private long storedColumns() {
    return weight.parts().getFirst().shape().getLast();
  }

  /** The weights, as inputs by outputs. */
  private Matrix matrix(Scope scope) {
    Matrix stored = Matrix.of(weight.weights(scope, 0), storedColumns());
    return outputsByInputs ? stored.transpose() : stored;
  }
}
