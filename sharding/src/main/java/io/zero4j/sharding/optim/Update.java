package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Unscales, clips, updates and rounds in one pass over memory.
 *
 * @param verdict one fp32 that the gradients are multiplied by; at 0 the op does nothing at all
 */
public record Update(UpdateRule rule, Buffer verdict, Buffer coefficients, State state)
    implements KernelOp {
  private static final int THREADS = 256;

  /**
   * Buffers of equal length.
   *
   * @param weights the masters in the training precision; in fp32, the masters themselves
   */
  public record State(Buffer gradients, Buffer masters, List<Buffer> moments, Buffer weights) {
    public boolean isMixed() {
      return !weights.equals(masters);
    }

    /** The masters, then the moments. */
    public List<Buffer> quantities() {
      List<Buffer> all = new ArrayList<>(moments);
      all.addFirst(masters);
      return all;
    }

    public State slice(long first, long count) {
      return new State(
          gradients.slice(first, count),
          masters.slice(first, count),
          moments.stream().map(moment -> moment.slice(first, count)).toList(),
          weights.slice(first, count));
    }

    private @Nullable Buffer moment(int index) {
      return index < moments.size() ? moments.get(index) : null;
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(verdict, coefficients, state.gradients);
    accesses.writes(state.masters, state.isMixed() ? state.weights : null);
    state.moments.forEach(accesses::writes);
  }

  @Override
  public long rereadBytes() {
    return state.masters.bytes() * (1 + state.moments.size());
  }

  @Override
  public void run(Workers workers) {
    float factor = verdict.segment().get(ValueLayout.JAVA_FLOAT, 0);
    if (factor == 0) {
      return;
    }
    if (rule instanceof HostRule own) {
      own.body().run(factor, state, workers);
      return;
    }
    float[] table = coefficients.segment().toArray(ValueLayout.JAVA_FLOAT);
    fuse(rule, table, Preparation.scaling(factor), state, workers);
  }

  /** Only gradients and rounded weights, whose types vary, pass through an array. */
  private static Workers.Tile inPlace(
      UpdateRule rule, float[] table, float factor, State state, Workers.Tile otherwise) {
    VectorRules vectors = new VectorRules(rule, table, state);
    return (first, count, scratch) -> {
      float[] values = scratch.floats(0, count);
      state.gradients.read(first, values, 0, count);
      Simd.scale(values, 0, count, factor);
      if (!vectors.apply(values, first, count)) {
        otherwise.run(first, count, scratch);
      } else if (state.isMixed()) {
        state.weights.write(first, values, 0, count);
      }
    };
  }

  /** Makes summed gradients into those that a rule sees, a tile at a time. */
  @FunctionalInterface
  public interface Preparation {
    void apply(float[] gradients, float[] weights, int count);

    /** The commonest preparation, and the fastest. */
    static Preparation scaling(float factor) {
      return new Scaling(factor);
    }
  }

  private record Scaling(float factor) implements Preparation {
    @Override
    public void apply(float[] gradients, float[] weights, int count) {
      Simd.scale(gradients, 0, count, factor);
    }
  }

  /** The op's pass over host memory, for a {@link HostRule} that has coefficients of its own. */
  public static void fuse(
      UpdateRule rule, float[] table, Preparation preparation, State state, Workers workers) {
    Workers.Tile tile = throughArrays(rule, table, preparation, state);
    if (Simd.isVectorized() && preparation instanceof Scaling(float factor)) {
      tile = inPlace(rule, table, factor, state, tile);
    }
    workers.tiles(state.masters.elements(), tile);
  }

  private static Workers.Tile throughArrays(
      UpdateRule rule, float[] table, Preparation preparation, State state) {
    return (first, count, scratch) -> {
      float[] gradients = scratch.floats(0, count);
      float[] weights = scratch.floats(1, count);
      float[][] moments = {scratch.floats(2, count), scratch.floats(3, count)};
      state.gradients.read(first, gradients, 0, count);
      state.masters.read(first, weights, 0, count);
      for (int i = 0; i < rule.moments(); i++) {
        state.moments.get(i).read(first, moments[i], 0, count);
      }
      if (rule.moments() == 0) {
        Arrays.fill(moments[0], 0, count, 0);
      }
      preparation.apply(gradients, weights, count);
      rule.apply(table, gradients, weights, moments[0], moments[1], count);
      for (int i = 0; i < rule.moments(); i++) {
        state.moments.get(i).write(first, moments[i], 0, count);
      }
      state.masters.write(first, weights, 0, count);
      if (state.isMixed()) {
        state.weights.write(first, weights, 0, count);
      }
    };
  }

  @Override
  public List<Launch> launches() {
    int width =
        Launch.packWidth(
            4, state.gradients, state.masters, state.moment(0), state.moment(1), state.weights);
    long elements = state.masters.elements();
    Kernel kernel =
        Kernel.of(Update.class, "update.cu", "update")
            .with("RULE", rule.getClass().getSimpleName())
            .with("MOMENTS", rule.moments())
            .with("GRADIENT", state.gradients.type())
            .with("WEIGHT", state.weights.type())
            .with("WIDTH", width);
    return List.of(
        kernel.launch(
            Math.ceilDiv(elements, (long) width * THREADS),
            THREADS,
            verdict,
            coefficients,
            state.gradients,
            state.masters,
            state.moment(0),
            state.moment(1),
            state.isMixed() ? state.weights : null,
            elements));
  }
}
