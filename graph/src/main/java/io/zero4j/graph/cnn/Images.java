package io.zero4j.graph.cnn;

import io.zero4j.graph.Shape;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.op.WindowAxis;
import java.util.List;

/** The shape rule of a layer whose window slides over an image. */
final class Images {
  private Images() {}

  /** Refuses all but the windows' input or, going backwards, their output; returns the other. */
  static Shape slide(
      Shape given, WindowAxis rows, WindowAxis columns, int from, int to, boolean backwards) {
    List<Integer> inputs = List.of(rows.input(), columns.input());
    List<Integer> outputs = List.of(rows.output(), columns.output());
    List<Integer> before = backwards ? outputs : inputs;
    List<Integer> after = backwards ? inputs : outputs;
    if (given.sizes().size() == 2 && before.getLast() == 1 && after.getLast() == 1) {
      require(given, Shape.of(before.getFirst(), from));
      return Shape.of(after.getFirst(), to);
    }
    require(given, Shape.of(before.getFirst(), before.getLast(), from));
    return Shape.of(after.getFirst(), after.getLast(), to);
  }

  static void require(Shape given, Shape needed) {
    if (!given.equals(needed)) {
      throw new BadInputException("it needs " + needed + ", with the channels last");
    }
  }
}
