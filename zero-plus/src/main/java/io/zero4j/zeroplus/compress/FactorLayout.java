package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.op.Kernel;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;

/**
 * Where PowerSGD keeps the factors of a shard's matrices, and which blocks of a launch work on
 * each. P has {@code rank} columns of a matrix's height, Q as many of its width, each column in one
 * piece.
 *
 * @param end the sums over all matrices
 */
record FactorLayout(int rank, List<Factored> matrices, Offsets end) {
  /** A block of ROW_THREADS walks along a group of rows; one of THREADS down a strip of a band. */
  static final int ROW_THREADS = 128;

  static final int THREADS = 256;
  private static final int GROUP_ROWS = 16;
  private static final int STRIP = 128;

  /** Elements of P, Q and the bands' partial sums of Q, and then blocks. */
  record Offsets(long p, long q, long partials, long groups, long tiles, long strips) {}

  /** A matrix, and where its parts start. */
  record Factored(MatrixRows matrix, Offsets at) {
    /** The seed of its random Q, which all replicas share. */
    long key() {
      return CounterRng.key(0, matrix.name());
    }

    /** The struct of powersgd.cu. */
    LongStream fields() {
      return LongStream.of(
          matrix.offset(),
          matrix.rows(),
          matrix.columns(),
          key(),
          at.p,
          at.q,
          at.partials,
          at.groups,
          at.tiles,
          at.strips);
    }
  }

  static FactorLayout of(ShardSplit split, int rank) {
    List<Factored> matrices = new ArrayList<>();
    Offsets at = new Offsets(0, 0, 0, 0, 0, 0);
    for (MatrixRows matrix : split.matrices()) {
      matrices.add(new Factored(matrix, at));
      long bands = Math.ceilDiv(matrix.rows(), 128L * Math.ceilDiv(rank, 16));
      long strips = Math.ceilDiv(matrix.columns(), STRIP);
      at =
          new Offsets(
              at.p + rank * matrix.rows(),
              at.q + rank * matrix.columns(),
              at.partials + bands * rank * matrix.columns(),
              at.groups + Math.ceilDiv(matrix.rows(), GROUP_ROWS),
              at.tiles + bands * strips,
              at.strips + strips);
    }
    return new FactorLayout(rank, List.copyOf(matrices), at);
  }

  int count() {
    return matrices.size();
  }

  Kernel kernel(String entry, DataType gradients) {
    return Kernel.of(FactorLayout.class, "powersgd.cu", entry)
        .with("T", gradients)
        .with("RANK", rank)
        .with("WIDE", MatrixRows.areWide(matrices.stream().map(Factored::matrix)));
  }
}
