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
import org.jspecify.annotations.Nullable;

/** Layer or RMS normalization, whose backward pass writes its output again. */
public final class Norm {
  private final Parameter gain;
  private final @Nullable Parameter bias;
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

  private Norm(ParameterSource source, String name, int width, float epsilon, boolean biased) {
    this.gain = source.make(name + ".weight", Initializer.constant(1), width);
    this.bias = biased ? source.make(name + ".bias", Initializer.constant(0), width) : null;
    this.epsilon = epsilon;
  }

  public static Norm layer(ParameterSource source, String name, int width, float epsilon) {
    return new Norm(source, name, width, epsilon, true);
  }

  public static Norm rms(ParameterSource source, String name, int width, float epsilon) {
    return new Norm(source, name, width, epsilon, false);
  }

  public List<Parameter> parameters() {
    return bias == null ? List.of(gain) : List.of(gain, bias);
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
    if (bias != null) {
      scope.gradientFrom(backward.sums().bias(), bias);
    }
  }

  private NormForward op(Scope scope, Site site) {
    return new NormForward(
        site.input,
        scope.weights(gain),
        bias == null ? null : scope.weights(bias),
        epsilon,
        site.output,
        site.statistics);
  }
}
