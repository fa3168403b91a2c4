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
 * <p>Backward is that of DL4J's {@code fit}, which departs from the exact gradient in two cases. An
 * LSTM's crosses a masked step that lies before one that counts. And where forward started from a
 * carried state, backward runs the cell again from zeros, and differentiates that run.
 *
 * @param weights as {@link RecurrentCell} lays them out
 * @param masksGradient whether masked steps get no gradient; in DL4J's {@code LSTM} they do
 * @param state FP32, {@link #stateElements} for each sample, which forward starts from and leaves
 *     for the next run, so that it must not be recomputed; null to start from zeros
 */
public record Recurrence(
    RecurrentCell cell, Parameter weights, boolean masksGradient, @Nullable Buffer state)
    implements Node {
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
    if (state == null) {
      fromZeros(context, unrolled(context), context.output());
      return;
    }
    long outputs = (long) context.batch() * cell.width();
    Buffer carried = state.slice(0, outputs);
    Buffer hidden = context.scratch(context.type(), outputs);
    Buffer memory = state.slice(outputs, memoryElements(context));
    context.launch(new Convert(carried, hidden, false));
    context.launch(
        RecurrentForward.of(
            unrolled(context),
            context.input(0),
            context.output(),
            hidden,
            memory,
            context::scratch));
    context.launch(new Convert(hidden, carried, false));
  }

  private void fromZeros(NodeContext context, UnrolledCell over, Buffer output) {
    Buffer hidden = context.scratch(context.type(), over.stateElements());
    Buffer memory = context.scratch(DataType.FP32, memoryElements(context));
    context.launch(new Clear(hidden));
    context.launch(new Clear(memory));
    context.launch(
        RecurrentForward.of(over, context.input(0), output, hidden, memory, context::scratch));
  }

  @Override
  public void backward(BackwardContext context) {
    UnrolledCell over = unrolled(context);
    Buffer outputs =
        state == null
            ? context.output()
            : context.scratch(context.type(), context.output().elements());
    if (state != null) {
      fromZeros(context, over, outputs);
    }
    RecurrentBackward op =
        new RecurrentBackward(
            over,
            masksGradient ? over.mask() : null,
            context.outputGradient(),
            context.inputGradient(0),
            context.scratch(DataType.FP32, (long) over.rows() * cell.peepholeElements()),
            RecurrentBackward.Carried.of(over, context::scratch));
    context.launch(op);
    context.gradient(parameters(), sum -> weightGradient(context, op, outputs, sum));
    if (context.inputCount() > 1 && context.needsGradient(1)) {
      context.launch(new Clear(context.inputGradient(1)));
    }
  }

  /** One GEMM over all steps, of their deltas and the outputs of the steps before. */
  private void weightGradient(
      BackwardContext context, RecurrentBackward op, Buffer outputs, Lease.Gradient sum) {
    int width = cell.width();
    int sample = Math.multiplyExact(op.over().steps(), width);
    Buffer earlier = context.scratch(context.type(), outputs.elements());
    context.launchAside(new Clear(earlier));
    context.launchAside(
        new CopyColumns(
            new CopyColumns.Columns(outputs, sample, 0),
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

  /** A run's tape lasts until backward, unless that makes a run of its own. */
  private Buffer tape(NodeContext context, String name, DataType type, long elements) {
    return state == null ? context.saved(name, type, elements) : context.scratch(type, elements);
  }

  private UnrolledCell unrolled(NodeContext context) {
    int steps = context.inputShape(0).sizes().getFirst();
    return new UnrolledCell(
        cell,
        context.batch(),
        steps,
        context.weights(weights),
        context.inputCount() > 1 ? context.input(1) : null,
        tape(context, "preactivations", context.type(), context.input(0).elements()),
        tape(context, "memories", DataType.FP32, steps * memoryElements(context)));
  }

  private long memoryElements(NodeContext context) {
    return cell.hasMemory() ? (long) context.batch() * cell.width() : 0;
  }
}
