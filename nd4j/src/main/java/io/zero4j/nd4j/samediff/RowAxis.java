package io.zero4j.nd4j.samediff;

import java.util.Arrays;
import java.util.Optional;

/**
 * Where the rows of a batch lie in a tensor, each of whose elements depends on one row alone. Each
 * method follows them through a kind of op, and is empty if that op mixes them.
 */
record RowAxis(int axis, int rank) {
  /** The rows along the first axis. */
  static RowAxis first(int rank) {
    return new RowAxis(0, rank);
  }

  /** Whether the rows' axis is one of these, which may count from the end. */
  boolean isAmong(long... axes) {
    return Arrays.stream(axes).anyMatch(each -> Math.floorMod(each, rank) == axis);
  }

  /** After an op that works along these axes and keeps them. */
  Optional<RowAxis> along(long... axes) {
    return axes.length == 0 || isAmong(axes) ? Optional.empty() : Optional.of(this);
  }

  /** After an op that removes these axes. */
  Optional<RowAxis> without(long... axes) {
    int[] gone = Arrays.stream(axes).mapToInt(each -> Math.floorMod(each, rank)).toArray();
    int before = (int) Arrays.stream(gone).filter(each -> each < axis).count();
    return along(axes).map(_ -> new RowAxis(axis - before, rank - gone.length));
  }

  /** After a new axis is put at this place of the result. */
  RowAxis with(long place) {
    return new RowAxis(Math.floorMod(place, rank + 1) <= axis ? axis + 1 : axis, rank + 1);
  }

  /** After broadcasting, which adds axes in front. */
  RowAxis broadcastTo(int wider) {
    return new RowAxis(axis + wider - rank, wider);
  }

  /** After the last two axes are swapped. */
  RowAxis transposed() {
    return axis < rank - 2 ? this : new RowAxis(2 * rank - 3 - axis, rank);
  }

  /** After the axes are put in this order; in reverse if none is given. */
  RowAxis permuted(long... order) {
    int place = order.length == 0 ? rank - 1 - axis : 0;
    while (place < order.length && !isAmong(order[place])) {
      place++;
    }
    return new RowAxis(place, rank);
  }
}
