package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.stream.IntStream;

/**
 * The rows of several sources, evenly interleaved.
 *
 * @param takes how many rows each gives; one that has fewer starts again
 */
record MixedRows(List<Rows> sources, List<Long> takes) implements Rows {
  private static final long MOST_ROWS = Integer.MAX_VALUE;

  /** Each row once. */
  static Rows joined(List<Rows> sources) {
    return sources.size() == 1
        ? sources.getFirst()
        : new MixedRows(sources, sources.stream().map(Rows::count).toList());
  }

  /** Shares in proportion to the weights, in the fewest rows that leave out none of any source. */
  static Rows weighted(List<Rows> sources, List<Double> weights) {
    double rowsPerWeight =
        IntStream.range(0, sources.size())
            .mapToDouble(i -> sources.get(i).count() / weights.get(i))
            .max()
            .orElseThrow();
    if (rowsPerWeight * weights.stream().mapToDouble(weight -> weight).sum() > MOST_ROWS) {
      throw new BadInputException(
          "data.mix: under these weights, an epoch that takes in every source has more than the limit of %d rows: give the largest source more weight"
              .formatted(MOST_ROWS));
    }
    return new MixedRows(
        sources, weights.stream().map(weight -> Math.round(weight * rowsPerWeight)).toList());
  }

  @Override
  public long count() {
    return takes.stream().mapToLong(rows -> rows).sum();
  }

  @Override
  public int length() {
    return sources.getFirst().length();
  }

  @Override
  public Row row(long index) {
    return at(index, Rows::row);
  }

  @Override
  public int tokens(long index) {
    return at(index, Rows::tokens);
  }

  @Override
  public int[] opening(long index) {
    return at(index, Rows::opening);
  }

  /** Each source takes places at even distances among those that the earlier ones have left. */
  private <T> T at(long index, BiFunction<Rows, Long, T> reading) {
    long places = count();
    long place = Objects.checkIndex(index, places);
    for (int source = 0; ; source++) {
      long own = takes.get(source);
      long before = Math.ceilDiv(place * own, places);
      if (Math.ceilDiv((place + 1) * own, places) > before) {
        return reading.apply(sources.get(source), before % sources.get(source).count());
      }
      place -= before;
      places -= own;
    }
  }
}
