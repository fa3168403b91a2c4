package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.util.stream.Stream;

/**
 * The memory of PowerSGD for one bucket, all in fp32 and without the loss scale. The residual is
 * {@code input - p * own^T}. It is never written out: the next step's first pass subtracts as it
 * reads, which saves a third of the memory traffic.
 *
 * @param table the layout, for the kernels
 * @param gradientType of the shard; it is one for all ops, so that their kernels compile once
 * @param input laid out like the shard: this rank's gradients plus its residual
 * @param start the Q that the power iteration starts from
 * @param own this rank's term of {@code q}
 */
record Factors(
    FactorLayout layout,
    Buffer table,
    DataType gradientType,
    Buffer input,
    Buffer start,
    Buffer p,
    Buffer own,
    Buffer q) {
  /** The rows that a Java body's worker takes at a time. */
  private static final int GRAIN_ROWS = 64;

  /** A Java body's work on {@code count} rows of one matrix. */
  interface RowBody {
    void run(FactorLayout.Factored matrix, long first, int count, Scratch scratch);
  }

  int rank() {
    return layout.rank();
  }

  Kernel kernel(String entry) {
    return layout.kernel(entry, gradientType);
  }

  /** Shares the rows of all matrices out among the workers. */
  void overRows(Workers workers, RowBody body) {
    for (FactorLayout.Factored each : layout.matrices()) {
      workers.ranges(
          each.matrix().rows(),
          GRAIN_ROWS,
          (first, end, scratch) -> body.run(each, first, (int) (end - first), scratch));
    }
  }

  /** The same for a kernel, which takes the table and its length before {@code arguments}. */
  Launch overRows(String entry, Object... arguments) {
    return kernel(entry)
        .launch(
            layout.end().groups(),
            FactorLayout.ROW_THREADS,
            Stream.concat(Stream.of(table, layout.count()), Stream.of(arguments)).toArray());
  }

  /** Reads a matrix's Q from {@code start}, {@code own} or {@code q} into a scratch array. */
  float[] readQ(Buffer from, FactorLayout.Factored each, Scratch scratch, int slot) {
    int length = Math.multiplyExact(rank(), each.matrix().width());
    float[] values = scratch.floats(slot, length);
    from.read(each.at().q(), values, 0, length);
    return values;
  }

  /** Reads {@code count} rows of a matrix's P, as columns of that length. */
  float[] readP(FactorLayout.Factored each, long first, int count, Scratch scratch, int slot) {
    float[] values = scratch.floats(slot, Math.multiplyExact(rank(), count));
    for (int c = 0; c < rank(); c++) {
      p.read(each.at().p() + c * each.matrix().rows() + first, values, c * count, count);
    }
    return values;
  }

  void writeP(FactorLayout.Factored each, long first, int count, float[] values) {
    for (int c = 0; c < rank(); c++) {
      p.write(each.at().p() + c * each.matrix().rows() + first, values, c * count, count);
    }
  }

  /** Adds a multiple of {@code count} values to those of {@code into}. */
  static void axpy(float factor, float[] from, int fromAt, float[] into, int intoAt, int count) {
    for (int i = 0; i < count; i++) {
      into[intoAt + i] += factor * from[fromAt + i];
    }
  }
}
