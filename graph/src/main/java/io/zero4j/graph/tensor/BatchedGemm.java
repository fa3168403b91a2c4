package io.zero4j.graph.tensor;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Matrix;
import java.util.List;

/** The matrix products of two stacks of matrices, pair by pair. */
record BatchedGemm(Stack left, Stack right, Buffer result) implements KernelOp {
  private static final int TILE = 64;
  private static final int THREADS = 256;

  /** Matrices of {@code rows} by {@code columns}, each perhaps stored as its transpose. */
  record Stack(Buffer buffer, int rows, int columns, boolean transposed) {
    Stack transpose() {
      return new Stack(buffer, columns, rows, !transposed);
    }

    long count() {
      return buffer.elements() / rows / columns;
    }

    private Matrix get(long index) {
      long elements = (long) rows * columns;
      return new Matrix(buffer.slice(index * elements, elements), rows, columns, transposed);
    }
  }

  BatchedGemm {
    if (left.columns != right.rows
        || left.count() != right.count()
        || result.elements() != left.count() * left.rows * right.columns) {
      throw new IllegalArgumentException(left + " times " + right + " is not " + result);
    }
  }

  /** One pair's GEMM. */
  Gemm get(long index) {
    long elements = (long) left.rows * right.columns;
    return new Gemm(left.get(index), right.get(index), result.slice(index * elements, elements));
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(left.buffer, right.buffer).writes(result);
  }

  @Override
  public long flops() {
    return 2 * result.elements() * left.columns;
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(left.count(), 1, (index, _, _) -> get(index).run(workers));
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(BatchedGemm.class, "batched_gemm.cu", "batched_gemm")
            .with("T", result.type())
            .launch(
                left.count() * Math.ceilDiv(left.rows, TILE) * Math.ceilDiv(right.columns, TILE),
                THREADS,
                left.buffer,
                right.buffer,
                result,
                left.rows,
                left.columns,
                right.columns,
                left.transposed ? 1 : 0,
                right.transposed ? 1 : 0));
  }
}
