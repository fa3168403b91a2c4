package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class PackedRowsTest {
  private static final int LENGTH = 200;

  /** Record i repeats the id i, and its first two tokens do not count. The last is too long. */
  private static final class Records implements Rows {
    final int[] sizes =
        IntStream.concat(new Random(1).ints(500, 3, 60), IntStream.of(LENGTH + 1)).toArray();

    @Override
    public long count() {
      return sizes.length;
    }

    @Override
    public int length() {
      return LENGTH;
    }

    @Override
    public Row row(long index) {
      return new Row(
          IntStream.range(0, sizes[(int) index])
              .map(i -> i == 1 ? Row.uncounted((int) index) : (int) index)
              .toArray());
    }

    @Override
    public int tokens(long index) {
      return Math.min(LENGTH, sizes[(int) index]);
    }

    @Override
    public int[] opening(long index) {
      return new int[] {(int) index};
    }
  }

  @Test
  void everyTargetOfEveryRecordComesOnceAtItsOwnPosition() {
    Records records = new Records();
    Rows packed = new PackedRows(records);
    assertThat(targets(packed)).isNotEmpty().isEqualTo(targets(records));
    assertThat(LongStream.range(0, packed.count()).map(packed::tokens).sum())
        .isEqualTo(LongStream.range(0, records.count()).map(records::tokens).sum())
        .isGreaterThan((long) (0.95 * LENGTH * packed.count()));
  }

  /** The input, its position and its target, wherever the loss counts. */
  private static List<String> targets(Rows rows) {
    return LongStream.range(0, rows.count())
        .mapToObj(rows::read)
        .flatMap(
            row ->
                IntStream.range(0, LENGTH)
                    .filter(i -> row.targets()[i] >= 0)
                    .mapToObj(
                        i -> row.inputs()[i] + " " + row.positions()[i] + " " + row.targets()[i]))
        .sorted()
        .toList();
  }
}
