package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.EmbeddingBackward;
import io.zero4j.graph.op.EmbeddingForward;
import io.zero4j.graph.op.TransposeMatrices;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Clear;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Each id's column of a table, plus a bias if there is one. Lookups want rows, so the table is
 * transposed on the way in and its gradient on the way out.
 */
public record ColumnEmbedding(Parameter table, @Nullable Parameter bias) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shape ids = inputs.getFirst();
    Shapes.require(
        ids.kind() == Shape.Kind.IDS && ids.classes() <= columns(),
        "its table %s needs a column for each id",
        table);
    return Shape.of(Stream.concat(ids.sizes().stream(), Stream.of(width())).toList());
  }

  @Override
  public boolean takesIntegers(int input) {
    return true;
  }

  @Override
  public List<Parameter> parameters() {
    return bias == null ? List.of(table) : List.of(table, bias);
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer rows = context.scratch(context.type(), table.elements());
    context.launch(new TransposeMatrices(context.weights(table), width(), columns(), rows));
    context.launch(
        new EmbeddingForward(
            context.input(0), rows, bias == null ? null : context.weights(bias), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer ids = context.input(0);
    Buffer rows = context.scratch(context.type(), table.elements());
    Buffer scratch =
        context.scratch(
            DataType.UINT8, EmbeddingBackward.scratchBytes(ids.elements(), columns(), width()));
    context.launch(new Clear(rows));
    context.launch(new EmbeddingBackward(ids, -1, context.outputGradient(), rows, scratch));
    context.launch(
        new TransposeMatrices(rows, columns(), width(), context.parameterGradient(table)));
    context.biasGradient(bias == null ? List.of() : List.of(bias), context.outputGradient());
  }

  private int width() {
    return Math.toIntExact(table.shape().getFirst());
  }

  private int columns() {
    return Math.toIntExact(table.shape().getLast());
  }
}
