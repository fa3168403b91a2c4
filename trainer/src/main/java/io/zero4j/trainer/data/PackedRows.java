package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.stream.IntStream;

/**
 * Rows that each hold as many whole records as fit. In the data's order, a record goes to the
 * fullest row that has room for it, which needs no sorting.
 */
final class PackedRows implements Rows {
  private static final int NO_RECORD = -1;

  private final Rows records;

  /** Each row's first record. */
  private final int[] first;

  /** For each record, the one after it in its row. */
  private final int[] next;

  PackedRows(Rows records) {
    if (records.count() >= 1 << 30) {
      throw new BadInputException(
          "data.pack takes fewer than 2^30 records, not "
              + records.count()
              + ": use a part of the data");
    }
    this.records = records;
    next = new int[(int) records.count()];
    Arrays.fill(next, NO_RECORD);
    IntStream.Builder firsts = IntStream.builder();
    // By the room that a row has left, its last record.
    NavigableMap<Integer, Deque<Integer>> open = new TreeMap<>();
    for (int record = 0; record < next.length; record++) {
      int size = records.tokens(record);
      Map.Entry<Integer, Deque<Integer>> fullest = open.ceilingEntry(size);
      if (fullest == null) {
        firsts.add(record);
      } else {
        next[fullest.getValue().remove()] = record;
        if (fullest.getValue().isEmpty()) {
          open.remove(fullest.getKey());
        }
      }
      int room = (fullest == null ? length() : fullest.getKey()) - size;
      if (room > 0) {
        open.computeIfAbsent(room, _ -> new ArrayDeque<>()).add(record);
      }
    }
    first = firsts.build().toArray();
  }

  private IntStream recordsOf(long row) {
    return IntStream.iterate(
        first[Math.toIntExact(row)], record -> record != NO_RECORD, record -> next[record]);
  }

  @Override
  public long count() {
    return first.length;
  }

  @Override
  public int length() {
    return records.length();
  }

  /** Nothing predicts the first token of a record. */
  @Override
  public Row row(long index) {
    return new Row(
        recordsOf(index)
            .mapToObj(record -> records.row(record).marked())
            .flatMapToInt(
                ids ->
                    IntStream.range(0, ids.length)
                        .map(i -> i == 0 ? Row.uncounted(Row.unmarked(ids[i])) : ids[i]))
            .toArray());
  }

  /** Each token of the padding stands alone. */
  @Override
  public TrainingPass.Sample read(long index) {
    TrainingPass.Sample joined = row(index).toSample(length());
    int[] positions =
        recordsOf(index).flatMap(record -> IntStream.range(0, records.tokens(record))).toArray();
    return new TrainingPass.Sample(
        joined.inputs(), joined.targets(), Arrays.copyOf(positions, length()));
  }

  @Override
  public int tokens(long index) {
    return recordsOf(index).map(records::tokens).sum();
  }

  @Override
  public int[] opening(long index) {
    return records.opening(first[Math.toIntExact(index)]);
  }
}
