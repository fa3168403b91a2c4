package io.zero4j.graph.sequence;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.CopyColumns;
import io.zero4j.graph.op.FinishSums;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The recurrent half of an LSTM or a simple RNN. Its input is what a linear layer made of each
 * step, [steps, blocks x width]. A second input, if there is one, is a mask of [steps]: at a masked
 * step the output and the memory are zero.
 *
 * <p>Backward is DL4J's, which is the exact gradient unless an LSTM has a masked step before one
 * that counts: the memory's gradient crosses such a gap.
 *
 * @param weights as {@link RecurrentCell} lays them out
 * @param state FP32, {@link #stateElements} for each sample, which forward starts from and leaves
 *     for the next run, so that it must not be recomputed; null to start from zeros
 */
public record Recurrence(
    RecurrentCell cell, Parameter weights, Gradient gradient, @Nullable Buffer state)
    implements Node {
  /**
   * Which steps get a gradient.
   *
   * @param steps how many, from the end
   * @param whereMasked whether masked ones do, as in DL4J's {@code LSTM}
   */
  public record Gradient(int steps, boolean whereMasked) {}

  /** The size of a sample's {@link #state}. */
  public static int stateElements(RecurrentCell cell) {
    return (cell.hasMemory() ? 2 : 1) * cell.width();
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    Shape input = inputs.getFirst();
    if (input.sizes().size() != 2
        || input.width() != cell.blocksWidth()
        || weights.elements() != cell.matrixElements() + cell.peepholeElements()
        || (inputs.size() > 1 && inputs.get(1).elements() != input.sizes().getFirst())) {
      throw new BadInputException(
          "with %s, it needs [batch, steps, %d], and a mask of [batch, steps] if any"
              .formatted(weights, cell.blocksWidth()));
    }
    return input.withWidth(cell.width());
  }

  @Override
  public List<Parameter> parameters() {
    return List.of(weights);
  }

  @Override
  public long flops(List<Shape> inputs) {
    return 2 * inputs.getFirst().elements() * cell.width();
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer hidden = firstHidden(context);
    Buffer memory = firstMemory(context);
    long start = hidden.elements();
    if (state == null) {
      context.launch(new Clear(hidden));
      context.launch(new Clear(memory));
    } else {
      context.launch(new Convert(state.slice(0, start), hidden, false));
      context.launch(new Convert(state.slice(start, memory.elements()), memory, false));
    }
    RecurrentForward op =
        RecurrentForward.of(
            unrolled(context),
            context.input(0),
            context.output(),
            context.copy(hidden),
            context.copy(memory),
            context::scratch);
    context.launch(op);
    if (state != null) {
      context.launch(new Convert(op.hidden(), state.slice(0, start), false));
      context.launch(new Convert(op.memory(), state.slice(start, memory.elements()), false));
    }
  }

  @Override
  public void backward(BackwardContext context) {
    Unrolled over = unrolled(context);
    RecurrentBackward op =
        new RecurrentBackward(
            over,
            gradient.whereMasked ? null : over.mask(),
            Math.max(0, over.steps() - gradient.steps),
            firstMemory(context),
            context.outputGradient(),
            context.inputGradient(0),
            context.scratch(DataType.FP32, (long) over.rows() * cell.peepholeElements()),
            RecurrentBackward.Carried.of(over, context::scratch));
    context.launch(op);
    context.gradient(parameters(), sum -> weightGradient(context, op, sum));
    if (context.inputCount() > 1 && context.needsGradient(1)) {
      context.launch(new Clear(context.inputGradient(1)));
    }
  }

  /** One GEMM over all steps, of their deltas and the outputs of the steps before. */
  private void weightGradient(BackwardContext context, RecurrentBackward op, Lease.Gradient sum) {
    int width = cell.width();
    int sample = Math.multiplyExact(op.over().steps(), width);
    Buffer earlier = context.scratch(context.type(), context.output().elements());
    context.launchAside(
        new CopyColumns(
            new CopyColumns.Columns(firstHidden(context), width, 0),
            new CopyColumns.Columns(earlier, sample, 0),
            width));
    context.launchAside(
        new CopyColumns(
            new CopyColumns.Columns(context.output(), sample, 0),
            new CopyColumns.Columns(earlier, sample, width),
            sample - width));
    Buffer matrix = sum.buffer().slice(0, cell.matrixElements());
    context.launchAside(
        new Gemm(
            Matrix.of(op.deltas(), cell.blocksWidth()).transpose(),
            Matrix.of(earlier, width),
            matrix,
            null,
            sum.add() ? matrix : null));
    if (cell.hasPeepholes()) {
      PartialSums rows = new PartialSums(op.peepholeSums(), cell.peepholeElements());
      Buffer peepholes = sum.buffer().slice(cell.matrixElements(), cell.peepholeElements());
      context.launchAside(new FinishSums(List.of(new FinishSums.Sum(rows, peepholes, sum.add()))));
    }
  }

  private Unrolled unrolled(NodeContext context) {
    int steps = context.inputShape(0).sizes().getFirst();
    return new Unrolled(
        cell,
        context.batch(),
        steps,
        context.weights(weights),
        context.inputCount() > 1 ? context.input(1) : null,
        context.saved("preactivations", context.type(), context.input(0).elements()),
        context.saved("memories", DataType.FP32, steps * memoryElements(context)));
  }

  private Buffer firstHidden(NodeContext context) {
    return context.saved("first output", context.type(), (long) context.batch() * cell.width());
  }

  private Buffer firstMemory(NodeContext context) {
    return context.saved("first memory", DataType.FP32, memoryElements(context));
  }

  private long memoryElements(NodeContext context) {
    return cell.hasMemory() ? (long) context.batch() * cell.width() : 0;
  }
}
