package io.zero4j.graph;

import io.zero4j.graph.node.Rematerializing;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.program.MicroBatch;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * What {@link Node#backward} works with. Gradients are those of the sum of the micro-batch's
 * losses, times the loss scale.
 */
public interface BackwardContext extends NodeContext {
  /** The gradient of the output, to read. */
  Buffer outputGradient();

  /** Whether anything that is trained lies before an input. */
  boolean needsGradient(int input);

  /** A buffer for this node's share of an input's gradient. Every element must be written. */
  Buffer inputGradient(int input);

  /**
   * A buffer for this node's share of a parameter's gradient, summed over the samples. Every
   * element must be written. An op that writes only those of frozen parameters is not run.
   */
  Buffer parameterGradient(Parameter parameter);

  /**
   * Where the gradient of a parameter that is not frozen is summed, for a kernel that can add.
   * Whether it is added to differs between calls of the rule, and must not change which buffers the
   * ops touch.
   */
  @Internal
  Lease.Gradient gradient(Parameter parameter);

  /**
   * Has {@code writer} make the gradient of parameters that are used end to end, unless all are
   * frozen.
   */
  @Internal
  void gradient(List<Parameter> stack, Consumer<Lease.Gradient> writer);

  /** Takes a buffer that is not changed afterwards as this node's share of an input's gradient. */
  @Internal
  void addInputGradient(int input, Buffer share);

  /** As {@link #inputGradient}, for a kernel that can add to the other nodes' shares on its way. */
  @Internal
  Accumulator accumulator(int input);

  /**
   * Where an input's gradient is summed.
   *
   * @param earlier what {@code buffer} is a copy of, to add to; if null, all of it must be written
   */
  @Internal
  record Accumulator(Buffer buffer, @Nullable Buffer earlier) {
    public boolean adds() {
      return earlier != null;
    }

    /** The addend of a GEMM whose result is {@code buffer}. */
    public @Nullable Buffer addend() {
      return adds() ? buffer : null;
    }
  }

  /** See {@link MicroBatch#launchAside}. */
  @Internal
  void launchAside(Op op);

  /**
   * Shows an input to {@code reader}, which must make no input's gradient. That waits for the
   * input's own rule if it is {@link Rematerializing}, so that the input need not be kept.
   */
  @Internal
  void withInput(int input, Consumer<Buffer> reader);

  /** Where a {@link Rematerializing} node writes its output again. */
  @Internal
  Buffer rematerializedOutput();

  /** Makes the column sums of {@code matrix} the gradient of a bias. */
  @Internal
  void biasGradient(List<Parameter> bias, Buffer matrix);

  /** Tells of the column sums that a kernel made on its way, which spares a pass for a bias. */
  @Internal
  void offerColumnSums(Buffer matrix, PartialSums sums);

  /** Makes the total of {@code sums} the gradient of a vector, unless that is frozen. */
  @Internal
  void vectorGradient(Parameter vector, PartialSums sums);
}
