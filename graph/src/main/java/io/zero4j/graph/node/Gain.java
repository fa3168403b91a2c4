package io.zero4j.graph.node;

import io.zero4j.graph.NodeContext;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Parameter;

/**
 * A norm's gain.
 *
 * @param offset what is added to the weights: 1 where they are stored around zero, as Gemma's are
 */
public record Gain(Parameter weight, float offset) {
  Buffer values(NodeContext context) {
    if (offset == 0) {
      return context.weights(weight);
    }
    Buffer sum = context.scratch(context.type(), weight.elements());
    context.launch(new Pointwise(Pointwise.Formula.SHIFT, context.weights(weight), offset, sum));
    return sum;
  }
}
