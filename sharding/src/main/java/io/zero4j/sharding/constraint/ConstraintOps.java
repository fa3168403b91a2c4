package io.zero4j.sharding.constraint;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.sharding.optim.WeightConstraint;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * The ops of constraints. Their {@code values} are the fp32 masters of a parameter from its element
 * {@code first} on, and none changes them where the {@code gradientFactor} is 0.
 */
final class ConstraintOps {
  private static final int THREADS = 256;

  private ConstraintOps() {}

  private static boolean isSkipped(Buffer gradientFactor) {
    return gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0) == 0;
  }

  /** Writes the sum of squares of the values in each slice. */
  record SliceSquares(TensorSlices slices, long first, Buffer values, Buffer squares)
      implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(values).writes(squares);
    }

    @Override
    public void run(Workers workers) {
      double[] sums = new double[(int) squares.elements()];
      MemorySegment memory = values.segment();
      for (long i = 0; i < values.elements(); i++) {
        double value = memory.getAtIndex(ValueLayout.JAVA_FLOAT, i);
        sums[slices.of(first + i)] += value * value;
      }
      MemorySegment results = squares.segment();
      for (int slice = 0; slice < sums.length; slice++) {
        results.setAtIndex(ValueLayout.JAVA_FLOAT, slice, (float) sums[slice]);
      }
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          slices
              .kernel("slice_squares")
              .launch(squares.elements(), THREADS, values, first, values.elements(), squares));
    }
  }

  /** Scales each slice by what its norm asks for. */
  record BoundNorms(
      Buffer gradientFactor,
      WeightConstraint.Norm bounds,
      TensorSlices slices,
      Buffer squares,
      long first,
      Buffer values)
      implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(gradientFactor, squares).writes(values);
    }

    @Override
    public void run(Workers workers) {
      if (isSkipped(gradientFactor)) {
        return;
      }
      float[] factors = squares.segment().toArray(ValueLayout.JAVA_FLOAT);
      for (int slice = 0; slice < factors.length; slice++) {
        factors[slice] = bounds.factor((float) Math.sqrt(factors[slice]));
      }
      workers.tiles(
          values.elements(),
          (at, count, scratch) -> {
            float[] tile = scratch.floats(0, count);
            values.read(at, tile, 0, count);
            for (int i = 0; i < count; i++) {
              tile[i] *= factors[slices.of(first + at + i)];
            }
            values.write(at, tile, 0, count);
          });
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          slices
              .kernel("bound_norms")
              .launch(
                  Math.ceilDiv(values.elements(), THREADS),
                  THREADS,
                  gradientFactor,
                  squares,
                  bounds.min(),
                  bounds.max(),
                  bounds.rate(),
                  bounds.epsilon(),
                  values,
                  first,
                  values.elements()));
    }
  }

  /** Sets negative values to zero. */
  record ClearNegatives(Buffer gradientFactor, Buffer values) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(gradientFactor).writes(values);
    }

    @Override
    public void run(Workers workers) {
      workers.tiles(
          isSkipped(gradientFactor) ? 0 : values.elements(),
          (at, count, scratch) -> {
            float[] tile = scratch.floats(0, count);
            values.read(at, tile, 0, count);
            for (int i = 0; i < count; i++) {
              tile[i] = tile[i] < 0 ? 0 : tile[i];
            }
            values.write(at, tile, 0, count);
          });
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(ConstraintOps.class, "constraints.cu", "clear_negatives")
              .launch(
                  Math.ceilDiv(values.elements(), THREADS),
                  THREADS,
                  gradientFactor,
                  values,
                  values.elements()));
    }
  }
}
