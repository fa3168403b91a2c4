package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.Matrix;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * What adapters add to a layer's GEMM: a low-rank matrix times their weights.
 *
 * @param diagonal room for the weights as one matrix, unless they are one already
 */
public record LowRankTerm(Buffer values, AdapterWeights adapters, @Nullable Buffer diagonal) {
  /** For a result of so many columns. */
  public static LowRankTerm of(
      Buffer values, AdapterWeights adapters, long columns, LongFunction<Buffer> scratch) {
    return new LowRankTerm(
        values,
        adapters,
        adapters.covers(columns) ? null : scratch.apply(columns * adapters.ranks()));
  }

  /** The ops that write it, plus an addend. */
  List<HostOp> writing(Buffer result, @Nullable Buffer addend) {
    Matrix left = Matrix.of(values, adapters.ranks());
    Matrix right =
        adapters.byRank()
            ? Matrix.of(adapters.values(), adapters.counts().getFirst())
            : Matrix.of(diagonal == null ? adapters.values() : diagonal, adapters.ranks())
                .transpose();
    Gemm gemm = new Gemm(left, right, result, null, addend);
    if (diagonal == null) {
      return List.of(gemm);
    }
    BlockDiagonal.Blocks blocks =
        new BlockDiagonal.Blocks(adapters.firsts(), adapters.counts(), adapters.rank(), 1);
    return List.of(
        new BlockDiagonal(blocks, adapters.values(), diagonal, BlockDiagonal.Direction.SPREAD),
        gemm);
  }
}
