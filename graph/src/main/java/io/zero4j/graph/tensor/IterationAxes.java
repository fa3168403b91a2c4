package io.zero4j.graph.tensor;

import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.List;

/**
 * The axes that a {@link MapReduce} walks, innermost first. Neighbours along which the same
 * operands repeat are one axis.
 *
 * @param along whether the innermost of all is a reduced one
 */
record IterationAxes(List<Axis> kept, List<Axis> reduced, boolean along) {
  /** Of each kind. */
  static final int MOST = 4;

  static final int OPERANDS = 3;

  /** A stride is 0 for an operand that repeats, or is absent. */
  record Axis(long size, List<Long> strides) {
    static final Axis NONE = new Axis(1, List.of(0L, 0L, 0L));

    private boolean repeatsLike(List<Long> others) {
      for (int i = 0; i < OPERANDS; i++) {
        if ((strides.get(i) == 0) != (others.get(i) == 0)) {
          return false;
        }
      }
      return true;
    }
  }

  static IterationAxes of(List<Operand> operands, Operand output) {
    List<Axis> kept = new ArrayList<>();
    List<Axis> reduced = new ArrayList<>();
    long[] behind = {1, 1, 1};
    boolean along = false;
    boolean lastReduced = false;
    for (int axis = output.sizes().size() - 1; axis >= 0; axis--) {
      int size = output.sizes().get(axis);
      List<Long> strides = new ArrayList<>(Axis.NONE.strides);
      for (int i = 0; i < operands.size(); i++) {
        int own = operands.get(i).sizes().get(axis);
        if (own > 1 && size > 1 && own != size) {
          throw new IllegalArgumentException(operands + " do not broadcast to " + output);
        }
        strides.set(i, own == 1 ? 0 : behind[i]);
        behind[i] *= own;
        size = Math.max(size, own);
      }
      if (size > 1) {
        boolean reduces = output.sizes().get(axis) == 1;
        along |= reduces && kept.isEmpty();
        List<Axis> kind = reduces ? reduced : kept;
        if (reduces == lastReduced && !kind.isEmpty() && kind.getLast().repeatsLike(strides)) {
          Axis inner = kind.removeLast();
          kind.add(new Axis(inner.size * size, inner.strides));
        } else {
          kind.add(new Axis(size, strides));
        }
        lastReduced = reduces;
      }
    }
    if (kept.size() > MOST || reduced.size() > MOST) {
      throw new BadInputException(
          "the sizes %s broadcast in more than %d groups of axes: reshape them to fewer"
              .formatted(operands.stream().map(Operand::sizes).toList(), MOST));
    }
    return new IterationAxes(kept.isEmpty() ? List.of(Axis.NONE) : kept, reduced, along);
  }

  Axis inner() {
    return (along ? reduced : kept).getFirst();
  }

  static long count(List<Axis> axes) {
    return axes.stream().mapToLong(Axis::size).reduce(1, (a, b) -> a * b);
  }

  /** Where an operand has the element with this row-major index over {@code axes}. */
  static long offset(List<Axis> axes, long index, int operand) {
    long offset = 0;
    for (Axis axis : axes) {
      offset += index % axis.size * axis.strides.get(operand);
      index /= axis.size;
    }
    return offset;
  }

  /** The same with the innermost axis in packs of {@code pack}. */
  IterationAxes inPacks(int pack) {
    List<Axis> packed = new ArrayList<>(along ? reduced : kept);
    packed.set(
        0, new Axis(inner().size / pack, inner().strides.stream().map(s -> s * pack).toList()));
    return along
        ? new IterationAxes(kept, packed, true)
        : new IterationAxes(packed, reduced, false);
  }
}
