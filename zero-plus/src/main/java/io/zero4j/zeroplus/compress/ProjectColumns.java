package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.Arrays;
import java.util.List;

/**
 * Computes this rank's term of Q = M^T P, once to keep and once to send.
 *
 * @param partials scratch for the sums of the kernel's bands of rows
 */
record ProjectColumns(Factors factors, Buffer partials) implements KernelOp {
  private static final int GRAIN_COLUMNS = 256;

  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(factors.table(), factors.input(), factors.p())
        .writes(factors.own(), factors.q())
        .scratch(partials);
  }

  @Override
  public void run(Workers workers) {
    for (FactorLayout.Factored each : factors.layout().matrices()) {
      workers.ranges(
          each.matrix().columns(),
          GRAIN_COLUMNS,
          (first, end, scratch) -> project(each, first, (int) (end - first), scratch));
    }
  }

  private void project(FactorLayout.Factored each, long first, int count, Scratch scratch) {
    MatrixRows matrix = each.matrix();
    int rows = matrix.height();
    float[] p = factors.readP(each, 0, rows, scratch, 0);
    float[] row = scratch.floats(1, count);
    float[] sums = scratch.floats(2, factors.rank() * count);
    Arrays.fill(sums, 0, factors.rank() * count, 0);
    for (int i = 0; i < rows; i++) {
      factors.input().read(matrix.rowAt(i) + first, row, 0, count);
      for (int c = 0; c < factors.rank(); c++) {
        Factors.axpy(p[c * rows + i], row, 0, sums, c * count, count);
      }
    }
    for (int c = 0; c < factors.rank(); c++) {
      long at = each.at().q() + c * matrix.columns() + first;
      factors.own().write(at, sums, c * count, count);
      factors.q().write(at, sums, c * count, count);
    }
  }

  @Override
  public List<Launch> launches() {
    FactorLayout layout = factors.layout();
    return List.of(
        factors
            .kernel("project_columns")
            .launch(
                layout.end().tiles(),
                FactorLayout.THREADS,
                factors.table(),
                layout.count(),
                factors.input(),
                factors.p(),
                partials),
        factors
            .kernel("sum_bands")
            .launch(
                layout.end().strips(),
                FactorLayout.THREADS,
                factors.table(),
                layout.count(),
                partials,
                factors.own(),
                factors.q())
            .withBlocksY(layout.rank()));
  }
}
