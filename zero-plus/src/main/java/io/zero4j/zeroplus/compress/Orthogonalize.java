package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Makes the columns of each P orthonormal. This is Gram-Schmidt, worked out on P^T P in fp64
 * (Cholesky QR), so that P is read twice whatever its rank. A column that lies in the span of the
 * earlier ones becomes zero.
 *
 * @param scratch see {@link #scratchElements}
 */
record Orthogonalize(Factors factors, Buffer scratch) implements KernelOp {
  /** Below this share of its squared length, what is new in a column is mostly rounding. */
  private static final double LEAST_SHARE = 1e-10;

  private static final int THREADS = 512;

  /** In fp64. */
  static long scratchElements(FactorLayout layout) {
    return layout.count() * (2L * layout.rank() + 1) * layout.rank();
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(factors.table()).writes(factors.p()).scratch(scratch);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        factors.layout().count(),
        1,
        (index, _, arrays) -> orthogonalize(factors.layout().matrices().get((int) index), arrays));
  }

  private void orthogonalize(FactorLayout.Factored each, Scratch arrays) {
    int rows = each.matrix().height();
    float[] p = factors.readP(each, 0, rows, arrays, 0);
    double[][] gram = new double[factors.rank()][factors.rank()];
    for (int a = 0; a < gram.length; a++) {
      for (int b = 0; b <= a; b++) {
        for (int i = 0; i < rows; i++) {
          gram[a][b] += (double) p[a * rows + i] * p[b * rows + i];
        }
      }
    }
    double[][] mix = inverseCholesky(gram);
    for (int a = gram.length - 1; a >= 0; a--) {
      for (int i = 0; i < rows; i++) {
        double sum = 0;
        for (int b = 0; b <= a; b++) {
          sum += mix[a][b] * p[b * rows + i];
        }
        p[a * rows + i] = (float) sum;
      }
    }
    factors.writeP(each, 0, rows, p);
  }

  /** Row a says how much of each column up to a goes into the new column a. Spoils {@code gram}. */
  private static double[][] inverseCholesky(double[][] gram) {
    int rank = gram.length;
    double[][] mix = new double[rank][rank];
    double[] floors = new double[rank];
    for (int a = 0; a < rank; a++) {
      floors[a] = LEAST_SHARE * gram[a][a];
      mix[a][a] = 1;
    }
    for (int c = 0; c < rank; c++) {
      double squares = gram[c][c];
      for (int a = c + 1; a < rank; a++) {
        double share = squares <= floors[c] ? 0 : gram[a][c] / squares;
        for (int b = c + 1; b <= a; b++) {
          gram[a][b] -= share * gram[b][c];
        }
        for (int b = 0; b <= c; b++) {
          mix[a][b] -= share * mix[c][b];
        }
      }
      double scale = squares <= floors[c] ? 0 : 1 / Math.sqrt(squares);
      for (int b = 0; b <= c; b++) {
        mix[c][b] *= scale;
      }
    }
    return mix;
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        factors
            .kernel("orthogonalize")
            .launch(
                factors.layout().count(),
                THREADS,
                factors.table(),
                factors.p(),
                scratch,
                LEAST_SHARE));
  }
}
