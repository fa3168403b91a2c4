package io.zero4j.models.layer;

import io.zero4j.models.op.NormBackward;
import io.zero4j.models.op.NormForward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.util.List;

/** Layer normalization, whose backward pass writes its output again. */
public final class Norm {
  private final Parameter gain;
  private final Parameter bias;
  private final float epsilon;

  /**
   * Where one use of a norm works.
   *
   * @param input kept until backward
   * @param statistics kept until backward
   * @param output may be shared with other uses
   */
  public record Site(Buffer input, Buffer statistics, Buffer output) {
    /** Reserves the statistics of {@code rows}. */
    public static Site reserve(MemoryArena arena, long rows, Buffer input, Buffer output) {
      return new Site(input, arena.reserve(Category.ACTIVATIONS, DataType.FP32, 2 * rows), output);
    }
  }

  public Norm(ParameterSource source, String name, int width, float epsilon) {
    this.gain = source.make(name + ".weight", Initializer.constant(1), width);
    this.bias = source.make(name + ".bias", Initializer.constant(0), width);
    this.epsilon = epsilon;
  }

  public List<Parameter> parameters() {
    return List.of(gain, bias);
  }

  public void forward(Scope scope, Site site) {
    scope.launch(op(scope, site));
  }

  /** Writes the input's gradient. */
  public void backward(
      Scope scope, Site site, Buffer outputGradient, Buffer inputGradient, NormBackward.Sums sums) {
    launch(scope, new NormBackward(op(scope, site), outputGradient, inputGradient, false, sums));
  }

  /** Adds the input's gradient to that of a residual stream. */
  public void backwardIntoResidual(
      Scope scope,
      Site site,
      Buffer outputGradient,
      Buffer residualGradient,
      NormBackward.Sums sums) {
    launch(scope, new NormBackward(op(scope, site), outputGradient, residualGradient, true, sums));
  }

  private void launch(Scope scope, NormBackward backward) {
    scope.launch(backward);
    scope.gradientFrom(backward.sums().gain(), gain);
    scope.gradientFrom(backward.sums().bias(), bias);
  }

  private NormForward op(Scope scope, Site site) {
    return new NormForward(
        site.input,
        scope.weights(gain),
        scope.weights(bias),
        epsilon,
        site.output,
        site.statistics);
  }
}
