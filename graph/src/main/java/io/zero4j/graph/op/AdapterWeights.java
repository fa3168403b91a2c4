package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Kernel;
import java.util.List;

/**
 * One side of low-rank adapters, or its gradient. Each adapter links a span of a wide matrix's
 * columns to {@code rank} columns of a low-rank matrix, which holds all adapters side by side.
 *
 * @param values the adapters, one after the other
 * @param byRank whether an adapter has a row for each of its rank, as PEFT's A, or for each of its
 *     wide columns, as B
 */
public record AdapterWeights(
    Buffer values, List<Integer> firsts, List<Integer> counts, int rank, boolean byRank) {
  /** Stacked A's, which take the same input and so act as one. */
  public static AdapterWeights down(Buffer values, int inputs) {
    return new AdapterWeights(
        values, List.of(0), List.of(inputs), Math.toIntExact(values.elements() / inputs), true);
  }

  /** Stacked B's. */
  public static AdapterWeights up(Buffer values, BlockDiagonal.Blocks blocks) {
    return new AdapterWeights(values, blocks.firstRows(), blocks.heights(), blocks.width(), false);
  }

  /** The width of the low-rank matrix. */
  public int ranks() {
    return counts.size() * rank;
  }

  /** Whether it is one adapter, over all of so many columns. */
  boolean covers(long columns) {
    return counts.size() == 1 && counts.getFirst() == columns;
  }

  /** One adapter's matrix. */
  Buffer of(int adapter) {
    long above = counts.stream().limit(adapter).mapToLong(count -> count).sum();
    return values.slice(above * rank, (long) counts.get(adapter) * rank);
  }

  Kernel describe(Kernel kernel) {
    return kernel
        .with("FIRSTS", KernelLaunches.list(firsts))
        .with("COUNTS", KernelLaunches.list(counts));
  }
}
