package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.EmbeddingBackward;
import io.zero4j.graph.op.EmbeddingForward;
import io.zero4j.graph.op.PositionBackward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Clear;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Each id's row of a table, plus the row of its position if there is a table of those.
 *
 * @param paddingId the id whose row learns nothing from being looked up; negative for none
 */
public record Embedding(Parameter tokens, @Nullable Parameter positions, int paddingId)
    implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shape ids = inputs.getFirst();
    Shapes.require(ids.kind() == Shape.Kind.IDS, "it needs an input that was declared with ids()");
    Shapes.require(
        tokens.shape().size() == 2 && tokens.shape().getFirst() >= ids.classes(),
        "its table %s needs a row for each id",
        tokens);
    if (positions != null) {
      Shapes.require(
          ids.sizes().size() == 1
              && positions.shape().size() == 2
              && positions.shape().getFirst() >= ids.elements()
              && positions.shape().getLast() == width(),
          "its table %s needs a row of %d for each position of one sequence",
          positions,
          width());
    }
    return Shape.of(Stream.concat(ids.sizes().stream(), Stream.of(width())).toList());
  }

  @Override
  public boolean takesIntegers(int input) {
    return true;
  }

  @Override
  public List<Parameter> parameters() {
    return positions == null ? List.of(tokens) : List.of(tokens, positions);
  }

  @Override
  public void forward(ForwardContext context) {
    long reached = context.inputShape(0).elements() * width();
    Buffer added = positions == null ? null : context.weights(positions).slice(0, reached);
    context.launch(
        new EmbeddingForward(context.input(0), context.weights(tokens), added, context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    if (!tokens.isFrozen()) {
      addToTable(context, tokens, context.input(0), paddingId);
    }
    if (positions != null && !positions.isFrozen()) {
      Lease.Gradient gradient = context.gradient(positions);
      context.launch(
          new PositionBackward(
              context.outputGradient(), context.batch(), gradient.buffer(), gradient.add()));
    }
  }

  /** Adds each token's gradient to its row of a table that is trained, but for one row. */
  public static void addToTable(BackwardContext context, Parameter table, Buffer ids, int skipped) {
    Lease.Gradient gradient = context.gradient(table);
    if (!gradient.add()) {
      context.launch(new Clear(gradient.buffer()));
    }
    long width = table.shape().getLast();
    long bytes =
        EmbeddingBackward.scratchBytes(ids.elements(), table.paddedElements() / width, width);
    context.launch(
        new EmbeddingBackward(
            ids,
            skipped,
            context.outputGradient(),
            gradient.buffer(),
            context.scratch(DataType.UINT8, bytes)));
  }

  /** The padding id is left out, since it changes nothing that forward computes. */
  @Override
  public String toString() {
    return "Embedding" + parameters();
  }

  private int width() {
    return Math.toIntExact(tokens.shape().getLast());
  }
}
