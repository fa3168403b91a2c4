package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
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
 * @param gradientFactor one fp32 that the gradients are multiplied by; at 0 the op does nothing at
 *     all
 * @param rounding for masters and moments that are narrower than fp32
 */
public record Update(
    UpdateRule rule,
    Buffer gradientFactor,
    Buffer coefficients,
    State state,
    @Nullable StochasticRounding rounding)
    implements KernelOp {
  private static final int THREADS = 256;

  /** Of state in fp32. */
  public Update(UpdateRule rule, Buffer gradientFactor, Buffer coefficients, State state) {
    this(rule, gradientFactor, coefficients, state, null);
  }

  /**
   * Buffers for the same elements.
   *
   * @param moments a buffer of bytes holds a {@link QuantizedMoment}
   * @param weights the masters in the training precision, or the masters themselves
   * @param split whether {@code masters} holds only the remainders of {@link SplitMasters}
   */
  public record State(
      Buffer gradients, Buffer masters, List<Buffer> moments, Buffer weights, boolean split) {
    public State(Buffer gradients, Buffer masters, List<Buffer> moments, Buffer weights) {
      this(gradients, masters, moments, weights, false);
    }

    public boolean isMixed() {
      return !weights.equals(masters);
    }

    /** The masters, then the moments. */
    public List<Buffer> quantities() {
      List<Buffer> all = new ArrayList<>(moments);
      all.addFirst(masters);
      return all;
    }

    private @Nullable Buffer moment(int index) {
      return index < moments.size() ? moments.get(index) : null;
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(
        gradientFactor, coefficients, state.gradients, rounding == null ? null : rounding.update());
    accesses.writes(state.masters, state.isMixed() ? state.weights : null);
    state.moments.forEach(accesses::writes);
  }

  @Override
  public long rereadBytes() {
    return state.quantities().stream().mapToLong(Buffer::bytes).sum()
        + (state.split ? state.weights.bytes() : 0);
  }

  @Override
  public void run(Workers workers) {
    float factor = gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0);
    if (factor == 0) {
      return;
    }
    if (rule instanceof HostRule own) {
      own.body().run(factor, state, workers);
      return;
    }
    float[] table = coefficients.segment().toArray(ValueLayout.JAVA_FLOAT);
    Workers.Tile tile = throughArrays(table, factor);
    workers.tiles(
        state.masters.elements(),
        Simd.isVectorized() && rounding == null && !state.split
            ? inPlace(table, factor, tile)
            : tile);
  }

  /** Only gradients and rounded weights, whose types vary, pass through an array. */
  private Workers.Tile inPlace(float[] table, float factor, Workers.Tile otherwise) {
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

  /** The plain loops. */
  Workers.Tile throughArrays(float[] table, float factor) {
    SplitMasters split = state.split ? new SplitMasters(state.weights, state.masters) : null;
    return (first, count, scratch) -> {
      float[] gradients = scratch.floats(0, count);
      float[] weights = scratch.floats(1, count);
      float[][] moments = new float[UpdateRule.MOST_MOMENTS][];
      Arrays.setAll(moments, i -> scratch.floats(2 + i, count));
      state.gradients.read(first, gradients, 0, count);
      if (split != null) {
        split.read(first, weights, count);
      } else {
        state.masters.read(first, weights, 0, count);
      }
      for (int i = 0; i < rule.moments(); i++) {
        Buffer moment = state.moments.get(i);
        if (moment.type() == DataType.UINT8) {
          new QuantizedMoment(moment, i == 0).read(first, moments[i], count);
        } else {
          moment.read(first, moments[i], 0, count);
        }
      }
      if (rule.moments() == 0) {
        Arrays.fill(moments[0], 0, count, 0);
      }
      Simd.scale(gradients, 0, count, factor);
      rule.apply(table, gradients, weights, moments, count);
      int[] bits = rounding == null ? null : rounding.bits(first, count, scratch);
      for (int i = 0; i < rule.moments(); i++) {
        store(state.moments.get(i), 1 + i, first, moments[i], count, bits);
      }
      if (split != null) {
        split.write(first, weights, count);
        return;
      }
      store(state.masters, 0, first, weights, count, bits);
      if (state.isMixed()) {
        state.weights.write(first, weights, 0, count);
      }
    };
  }

  /**
   * Writes a tile of state, and leaves values for bf16 as they were rounded.
   *
   * @param quantity 0 for the masters, then the moments in order
   */
  static void store(
      Buffer to, int quantity, long first, float[] values, int count, int @Nullable [] bits) {
    if (bits != null && to.type() != DataType.FP32) {
      if (to.type() == DataType.UINT8) {
        new QuantizedMoment(to, quantity == 1).write(first, values, bits, count);
        return;
      }
      StochasticRounding.toBf16(values, bits, quantity, count);
    }
    to.write(first, values, 0, count);
  }

  /** The elements for each thread: 16 bytes of its masters, where all buffers allow that. */
  private int width(DataType moments) {
    if (moments == DataType.UINT8) {
      return QuantizedMoment.WIDTH;
    }
    int most = 16 / (state.split ? Float.BYTES : state.masters.type().bytes());
    return Launch.packWidth(
        rounding == null ? most : rounding.packWidth(most),
        state.gradients,
        state.masters,
        state.moment(0),
        state.moment(1),
        state.moment(2),
        state.weights);
  }

  @Override
  public List<Launch> launches() {
    DataType moments = state.moments.isEmpty() ? DataType.FP32 : state.moments.getFirst().type();
    int width = width(moments);
    long elements = state.masters.elements();
    Kernel kernel =
        Kernel.of(Update.class, "update.cu", "update")
            .with("RULE", rule.kernelName())
            .with("MOMENTS", rule.moments())
            .with("GRADIENT", state.gradients.type())
            .with("MASTER", state.split ? "Remainder" : state.masters.type().kernelName())
            .with("MOMENT", moments)
            .with("WEIGHT", state.weights.type())
            .with("WIDTH", width);
    return List.of(
        kernel.launch(
            Math.ceilDiv(elements, (long) width * THREADS),
            THREADS,
            gradientFactor,
            coefficients,
            state.gradients,
            state.masters,
            state.moment(0),
            state.moment(1),
            state.moment(2),
            state.isMixed() ? state.weights : null,
            elements,
            rounding == null ? null : rounding.update(),
            rounding == null ? 0L : rounding.key(),
            rounding == null ? 0L : rounding.first()));
  }
}
