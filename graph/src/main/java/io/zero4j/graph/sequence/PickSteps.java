package io.zero4j.graph.sequence;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import java.util.List;

/** Steps of a sequence. A second input, if there is one, is a mask of those that count. */
public enum PickSteps implements Node {
  /** Those that count in reverse order, in their own places, and zeros elsewhere. */
  REVERSED(MoveSteps.Move.REVERSED, MoveSteps.Move.REVERSED),
  /** The last that counts, without the axis of steps. */
  LAST(MoveSteps.Move.LAST, MoveSteps.Move.TO_LAST);

  private final MoveSteps.Move there;
  private final MoveSteps.Move back;

  PickSteps(MoveSteps.Move there, MoveSteps.Move back) {
    this.there = there;
    this.back = back;
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    List<Integer> sizes = inputs.getFirst().sizes();
    if (sizes.isEmpty() || (inputs.size() > 1 && inputs.getLast().elements() != sizes.getFirst())) {
      throw new BadInputException("it needs a sequence, and a mask of [batch, steps] if any");
    }
    return Shape.of(sizes.subList(this == LAST ? 1 : 0, sizes.size()));
  }

  @Override
  public void forward(ForwardContext context) {
    move(context, there, context.input(0), context.output());
  }

  @Override
  public void backward(BackwardContext context) {
    move(context, back, context.outputGradient(), context.inputGradient(0));
  }

  private static void move(NodeContext context, MoveSteps.Move move, Buffer from, Buffer to) {
    Shape sequence = context.inputShape(0);
    int width = sequence.elementsFrom(1);
    Buffer mask = context.inputCount() > 1 ? context.input(1) : null;
    Buffer sources = context.scratch(DataType.INT32, to.elements() / width);
    context.launch(
        new MoveSteps(move, sequence.sizes().getFirst(), width, from, mask, to, sources));
  }
}
