package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/** Makes the partial sums of a matrix's columns. */
public record SumColumns(Buffer matrix, PartialSums sums) implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(matrix).writes(sums.buffer());
  }

  @Override
  public void run(Workers workers) {
    int width = sums.width();
    sums.forEachSlab(
        matrix,
        workers,
        (slab, firstRow, endRow, scratch) -> {
          float[] totals = sums.start(scratch, 0);
          float[] values = scratch.floats(1, width);
          for (long row = firstRow; row < endRow; row++) {
            matrix.read(row * width, values, 0, width);
            Simd.add(values, 0, totals, 0, width);
          }
          sums.write(slab, totals);
        });
  }

  @Override
  public List<Launch> launches() {
    return List.of(sums.launch("sum_columns", matrix));
  }
}
