package io.zero4j.graph.sequence;

import io.zero4j.graph.op.Nonlinearity;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.CompoundOp;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Matrix;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/**
 * Backpropagation through time from a state of zeros, as far as the preactivations.
 *
 * @param gradientMask [rows, steps], which multiplies the deltas
 * @param incoming the output's gradient
 * @param deltas the preactivations' gradient
 * @param peepholeSums FP32: each row's share of the peepholes' gradient, if the cell has any
 */
record RecurrentBackward(
    UnrolledCell over,
    @Nullable Buffer gradientMask,
    Buffer incoming,
    Buffer deltas,
    Buffer peepholeSums,
    Carried carried)
    implements CompoundOp {
  /**
   * Scratch for what passes from a step to the one before.
   *
   * @param deltas the latest step's, with room for one more
   * @param hidden the gradient that those give the output before
   * @param memory the same for the memory; the persistent kernel keeps four shares of {@code
   *     hidden} here
   */
  record Carried(Buffer deltas, Buffer hidden, Buffer memory, Buffer counters) {
    static Carried of(UnrolledCell over, BiFunction<DataType, Long, Buffer> scratch) {
      int blocks = over.cell().blocks();
      return new Carried(
          scratch.apply(over.type(), 2L * blocks * over.paddedStateElements()),
          scratch.apply(over.type(), over.stateElements()),
          scratch.apply(DataType.FP32, blocks * over.stateElements()),
          scratch.apply(DataType.INT32, over.counterWords()));
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(over.weights(), over.mask(), over.preactivations(), over.memories())
        .reads(gradientMask, incoming)
        .writes(deltas, peepholeSums)
        .scratch(carried.deltas, carried.hidden, carried.memory, carried.counters);
  }

  @Override
  public long flops() {
    return over.flops();
  }

  @Override
  public List<HostOp> parts() {
    RecurrentCell cell = over.cell();
    Buffer latest = carried.deltas.slice(0, cell.blocks() * over.stateElements());
    Gemm recurrent = new Gemm(Matrix.of(latest, cell.blocksWidth()), over.matrix(), carried.hidden);
    List<HostOp> parts = new ArrayList<>(List.of(new Clear(carried.memory)));
    if (cell.hasPeepholes()) {
      parts.add(new Clear(peepholeSums));
    }
    for (int step = over.steps() - 1; step >= 0; step--) {
      parts.add(step == over.steps() - 1 ? new Clear(carried.hidden) : recurrent);
      parts.add(new BackwardStep(this, step));
    }
    return parts;
  }

  @Override
  public List<Persistent> persistentForms() {
    return over.persistentForms(
        "backward_persistent",
        carried.counters,
        arguments(carried.counters, carried.deltas, carried.memory));
  }

  private List<@Nullable Object> arguments(Object... more) {

    List<@Nullable Object> all =
        new ArrayList<>(
            Arrays.<@Nullable Object>asList(
                over.weights(),
                over.mask(),
                gradientMask,
                over.preactivations(),
                over.cell().hasMemory() ? over.memories() : null,
                incoming,
                deltas,
                over.cell().hasPeepholes() ? peepholeSums : null,
                over.rows(),
                over.steps()));
    all.addAll(List.of(more));
    return all;
  }

  private void retreat(long row, int step, float[] peepholes, Scratch scratch) {
    RecurrentCell cell = over.cell();
    int width = cell.width();
    int all = cell.blocksWidth();
    long at = over.at(row, step);
    float[] dHidden = UnrolledCell.row(incoming, at, width, scratch, 1);
    Simd.add(UnrolledCell.row(carried.hidden, row, width, scratch, 2), 0, dHidden, 0, width);
    float passes = UnrolledCell.entry(gradientMask, at, scratch, 2);
    float[] z = UnrolledCell.row(over.preactivations(), at, all, scratch, 2);
    if (cell.hasMemory()) {
      throughGates(row, step, z, dHidden, passes, peepholes, scratch);
    } else {
      for (int i = 0; i < width; i++) {
        z[i] = dHidden[i] * cell.activation().slopeAt(z[i]) * passes;
      }
    }
    carried.deltas.write(row * all, z, 0, all);
    deltas.write(at * all, z, 0, all);
  }

  /** Turns an LSTM's preactivations {@code z} into their deltas. */
  private void throughGates(
      long row, int step, float[] z, float[] dHidden, float passes, float[] peep, Scratch scratch) {
    Nonlinearity activation = over.cell().activation();
    Nonlinearity gate = over.cell().gate();
    int width = over.cell().width();
    long at = over.at(row, step);
    float keep = UnrolledCell.entry(over.mask(), at, scratch, 3);
    float keptEarlier = step > 0 ? UnrolledCell.entry(over.mask(), at - 1, scratch, 3) : 0;
    float[] unmasked = UnrolledCell.row(over.memories(), at, width, scratch, 3);
    float[] earlier = UnrolledCell.row(over.memories(), step > 0 ? at - 1 : at, width, scratch, 4);
    float[] carry = UnrolledCell.row(carried.memory, row, width, scratch, 5);
    boolean peeps = over.cell().hasPeepholes();
    float[] sums =
        peeps
            ? UnrolledCell.row(peepholeSums, row, 3 * width, scratch, 6)
            : scratch.floats(6, 3 * width);
    for (int i = 0, f = width, o = 2 * width, in = 3 * width; i < width; i++, f++, o++, in++) {
      float candidate = activation.at(z[i]);
      float forget = gate.at(z[f]);
      float output = gate.at(z[o]);
      float input = gate.at(z[in]);
      float memory = unmasked[i] * keep;
      float before = earlier[i] * keptEarlier;
      float dOutput = dHidden[i] * activation.at(unmasked[i]) * gate.slopeAt(z[o]);
      float dMemory =
          carry[i] + dHidden[i] * output * activation.slopeAt(memory) + peep[f] * dOutput;
      z[i] = dMemory * input * activation.slopeAt(z[i]) * passes;
      z[f] = dMemory * before * gate.slopeAt(z[f]) * passes;
      z[o] = dOutput * passes;
      z[in] = dMemory * candidate * gate.slopeAt(z[in]) * passes;
      carry[i] = dMemory * forget + peep[i] * z[f] + peep[o] * z[in];
      sums[i] += z[f] * before;
      sums[f] += z[o] * memory;
      sums[o] += z[in] * before;
    }
    carried.memory.write(row * width, carry, 0, width);
    if (peeps) {
      peepholeSums.write(row * 3 * width, sums, 0, 3 * width);
    }
  }

  /** The gradient of the cell's equations in one step. */
  private record BackwardStep(RecurrentBackward of, int step) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      of.declare(accesses);
    }

    @Override
    public void run(Workers workers) {
      workers.ranges(
          of.over.rows(),
          of.over.rowsPerTask(),
          (first, end, scratch) -> {
            float[] peepholes = of.over.peepholes(scratch, 0);
            for (long row = first; row < end; row++) {
              of.retreat(row, step, peepholes, scratch);
            }
          });
    }

    @Override
    public List<Launch> launches() {
      Carried carried = of.carried;
      return List.of(
          of.over.stepLaunch(
              "backward_step", of.arguments(carried.hidden, carried.memory, carried.deltas, step)));
    }
  }
}
