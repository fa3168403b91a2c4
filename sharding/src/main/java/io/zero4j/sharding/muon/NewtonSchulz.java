package io.zero4j.sharding.muon;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.control.SumSquares;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The iteration that brings a matrix's singular values near 1, with PyTorch's coefficients: five
 * times {@code X = (a I + b G + c G G) X}, where {@code G} is the smaller of its Gram matrices.
 */
final class NewtonSchulz {
  private static final int STEPS = 5;
  private static final float A = 3.4445f;
  private static final float B = -4.7750f;
  private static final float C = 2.0315f;
  private static final float LEAST_NORM = 1e-7f;
  private static final int THREADS = 256;

  private final Buffer spare;
  private final Buffer gram;
  private final Buffer polynomial;
  private final Buffer partials;

  /** Reserves what the largest of some matrices needs, in the type of the iteration. */
  NewtonSchulz(MemoryArena arena, DataType type, List<Parameter> matrices) {
    long elements = matrices.stream().mapToLong(Parameter::elements).max().orElseThrow();
    long side = matrices.stream().mapToLong(NewtonSchulz::shorterSide).max().orElseThrow();
    spare = arena.reserve(Category.BUFFERS, type, elements);
    gram = arena.reserve(Category.BUFFERS, type, side * side);
    polynomial = arena.reserve(Category.BUFFERS, type, side * side);
    partials = arena.reserve(Category.BUFFERS, DataType.FP64, SumSquares.partialsFor(elements));
  }

  private static long shorterSide(Parameter matrix) {
    return Math.min(matrix.shape().getFirst(), matrix.shape().getLast());
  }

  /**
   * The ops that overwrite a direction with Muon's update, in the type of the iteration, which is
   * as wide. That of a tall matrix is larger by the root of its aspect ratio.
   */
  List<Op> ops(Parameter matrix, Buffer direction) {
    long rows = matrix.shape().getFirst();
    long columns = matrix.shape().getLast();
    long side = shorterSide(matrix);
    Matrix square = Matrix.of(gram.slice(0, side * side), side);
    Matrix factor = Matrix.of(polynomial.slice(0, side * side), side);
    Buffer sums = partials.slice(0, SumSquares.partialsFor(matrix.elements()));
    // An odd number of steps ends where the direction was.
    List<Buffer> turns = List.of(spare.slice(0, matrix.elements()), direction.as(spare.type()));
    List<Op> ops = new ArrayList<>();
    ops.add(new SumSquares(direction, sums));
    ops.add(new DivideByNorm(direction, sums, turns.getFirst()));
    for (int step = 0; step < STEPS; step++) {
      Matrix x = Matrix.of(turns.get(step % 2), columns);
      Buffer next = turns.get(1 - step % 2);
      boolean tall = rows > columns;
      float scale =
          tall && step == STEPS - 1 ? (float) Math.sqrt((double) rows / (double) columns) : 1;
      ops.add(new Gemm(tall ? x.transpose() : x, tall ? x : x.transpose(), square.buffer()));
      ops.add(new Gemm(square, square, factor.buffer()));
      ops.add(new GramPolynomial(square.buffer(), factor.buffer(), side, scale));
      ops.add(new Gemm(tall ? x : factor, tall ? factor : x, next));
    }
    return ops;
  }

  /** Divides a matrix by its Frobenius norm, given the partial sums of its squares. */
  record DivideByNorm(Buffer from, Buffer partials, Buffer to) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(from, partials).writes(to);
    }

    @Override
    public void run(Workers workers) {
      double squares = Arrays.stream(partials.segment().toArray(ValueLayout.JAVA_DOUBLE)).sum();
      float factor = 1 / Math.max((float) Math.sqrt(squares), LEAST_NORM);
      workers.tiles(
          to.elements(),
          (first, count, scratch) -> {
            float[] tile = scratch.floats(0, count);
            from.read(first, tile, 0, count);
            Simd.scale(tile, 0, count, factor);
            to.write(first, tile, 0, count);
          });
    }

    @Override
    public List<Launch> launches() {
      Kernel kernel =
          Kernel.of(NewtonSchulz.class, "newton_schulz.cu", "divide_by_norm")
              .with("FROM", from.type())
              .with("T", to.type())
              .with("WIDTH", Launch.packWidth(8, from, to));
      return List.of(
          kernel.launch(
              partials.elements(), THREADS, from, partials, LEAST_NORM, to, to.elements()));
    }
  }

  /** Overwrites {@code G G} with {@code scale} times the iteration's polynomial in {@code G}. */
  record GramPolynomial(Buffer gram, Buffer squared, long side, float scale) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(gram).writes(squared);
    }

    @Override
    public void run(Workers workers) {
      workers.tiles(
          gram.elements(),
          (first, count, scratch) -> {
            float[] once = scratch.floats(0, count);
            float[] twice = scratch.floats(1, count);
            gram.read(first, once, 0, count);
            squared.read(first, twice, 0, count);
            for (int i = 0; i < count; i++) {
              twice[i] = scale * B * once[i] + scale * C * twice[i];
            }
            for (long i = Math.floorMod(-first, side + 1); i < count; i += side + 1) {
              twice[(int) i] += scale * A;
            }
            squared.write(first, twice, 0, count);
          });
    }

    @Override
    public List<Launch> launches() {
      int width = (int) Long.lowestOneBit(side | Launch.packWidth(8, gram, squared));
      Kernel kernel =
          Kernel.of(NewtonSchulz.class, "newton_schulz.cu", "gram_polynomial")
              .with("FROM", gram.type())
              .with("T", gram.type())
              .with("WIDTH", width);
      return List.of(
          kernel.launch(side, THREADS, gram, squared, side, scale * A, scale * B, scale * C));
    }
  }
}
