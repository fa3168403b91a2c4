package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Dropout;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.DropoutMask;
import java.util.List;
import java.util.Objects;

/**
 * Dropout, plus a second input as the residual if there is one.
 *
 * @param skipped the elements of a sample's mask before those of this input, which is then a tile
 */
public record RandomDropout(DropoutSite site, long skipped) implements Stochastic {
  public RandomDropout(DropoutSite site) {
    this(site, 0);
  }

  /** The same for the part of its input from an element on. */
  public RandomDropout skipping(long elements) {
    return new RandomDropout(site, skipped + elements);
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    DropoutMask mask = context.mask(site);
    Buffer residual = context.inputCount() > 1 ? context.input(1) : null;
    if (mask != null) {
      context.launch(new Dropout(mask, skipped, context.input(0), residual, context.output()));
    } else if (residual != null) {
      context.launch(
          new Pointwise(Pointwise.Formula.ADD, context.input(0), residual, context.output()));
    } else {
      context.setOutput(context.input(0));
    }
  }

  @Override
  public void backward(BackwardContext context) {
    DropoutMask mask = Objects.requireNonNull(context.mask(site));
    context.launch(
        new Dropout(mask, skipped, context.outputGradient(), null, context.inputGradient(0)));
    if (context.inputCount() > 1) {
      context.addInputGradient(1, context.outputGradient());
    }
  }
}
