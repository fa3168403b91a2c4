package io.zero4j.graph;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.sharding.Parameter;
import java.util.List;

/**
 * A kind of layer: a shape rule, the ops of forward, and a local gradient rule. Implement it, best
 * as a record, to add a kernel of your own, and use it through {@link Layers#apply}.
 *
 * <p>The rules only describe work: they name buffers and launch ops, and never read or write a
 * buffer themselves. They are called more than once, and must name the same buffers each time. A
 * buffer lives from the first op that declares it to the last, so what backward does not ask for is
 * not kept. A sample's output must depend on that sample alone, or results would depend on the
 * ranks.
 */
public interface Node {
  /**
   * The shape of the output.
   *
   * @throws BadInputException if the inputs do not fit, saying what is needed; the layer's name and
   *     the inputs' shapes are put before that
   */
  Shape shape(List<Shape> inputs);

  /** The parameters that its rules use, from {@link Layers#parameter}. */
  default List<Parameter> parameters() {
    return List.of();
  }

  /** Launches ops that write all of {@link NodeContext#output}. */
  void forward(ForwardContext context);

  /**
   * Launches ops that write the gradients of the inputs that need one, and of the parameters that
   * are not frozen. It is not called if there are none. Leaving one out is an error, so write zeros
   * to stop a gradient.
   */
  void backward(BackwardContext context);

  /** Whether the input is ids or labels, and not numbers. */
  @Internal
  default boolean takesIntegers(int input) {
    return false;
  }

  /** The work of its GEMMs in forward, for one sample and without padding. */
  @Internal
  default long flops(List<Shape> inputs) {
    return 0;
  }
}
