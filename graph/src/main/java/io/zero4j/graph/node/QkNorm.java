package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.graph.op.QkNormBackward;
import io.zero4j.graph.op.QkNormForward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.sharding.Parameter;
import java.util.List;

/** RMS norms of the query and key heads among packed [length, heads, head size]. */
public record QkNorm(int heads, int keyHeads, Gain queryGain, Gain keyGain, float epsilon)
    implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public List<Parameter> parameters() {
    return List.of(queryGain.weight(), keyGain.weight());
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(op(context));
  }

  @Override
  public void backward(BackwardContext context) {
    QkNormForward forward = op(context);
    Buffer gradient = context.copy(context.outputGradient());
    PartialSums ofQueries = QkNormBackward.sums(Shapes.floats(context), forward.shape());
    PartialSums ofKeys = QkNormBackward.sums(Shapes.floats(context), forward.shape());
    context.launch(new QkNormBackward(forward, gradient, ofQueries, ofKeys));
    context.addInputGradient(0, gradient);
    context.vectorGradient(queryGain.weight(), ofQueries);
    context.vectorGradient(keyGain.weight(), ofKeys);
  }

  private QkNormForward op(NodeContext context) {
    Shape packed = context.inputShape(0);
    AttentionShape shape =
        new AttentionShape(
            context.batch(), packed.sizes().getFirst(), heads, keyHeads, packed.width());
    return new QkNormForward(
        shape,
        context.input(0),
        queryGain.values(context),
        keyGain.values(context),
        epsilon,
        context.output());
  }
}
