package io.zero4j.graph.sequence;

import io.zero4j.graph.op.Nonlinearity;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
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
 * Runs a recurrent cell over all steps.
 *
 * @param inputs each step's share of the preactivations that does not depend on the state
 * @param hidden [rows, width]: the output before the first step, and afterwards that of the last
 * @param memory likewise in FP32; empty for a cell without memory
 * @param gemmOutput scratch for one step's recurrent GEMM
 */
record RecurrentForward(
    UnrolledCell over,
    Buffer inputs,
    Buffer output,
    Buffer hidden,
    Buffer memory,
    Buffer gemmOutput,
    Buffer counters)
    implements CompoundOp {
  static RecurrentForward of(
      UnrolledCell over,
      Buffer inputs,
      Buffer output,
      Buffer hidden,
      Buffer memory,
      BiFunction<DataType, Long, Buffer> scratch) {
    return new RecurrentForward(
        over,
        inputs,
        output,
        hidden,
        memory,
        scratch.apply(over.type(), over.cell().blocks() * over.paddedStateElements()),
        scratch.apply(DataType.INT32, over.counterWords()));
  }

  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(over.weights(), over.mask(), inputs)
        .writes(over.preactivations(), over.memories(), output, hidden, memory)
        .scratch(gemmOutput, counters);
  }

  @Override
  public long flops() {
    return over.flops();
  }

  @Override
  public List<HostOp> parts() {
    Gemm recurrent =
        new Gemm(
            Matrix.of(hidden, over.cell().width()),
            over.matrix().transpose(),
            gemmOutput.slice(0, over.cell().blocks() * over.stateElements()));
    List<HostOp> parts = new ArrayList<>();
    for (int step = 0; step < over.steps(); step++) {
      parts.add(recurrent);
      parts.add(new ForwardStep(this, step));
    }
    return parts;
  }

  @Override
  public List<Persistent> persistentForms() {
    return over.persistentForms("forward_persistent", counters, arguments(counters, gemmOutput));
  }

  private List<@Nullable Object> arguments(Object... more) {
    List<@Nullable Object> all =
        new ArrayList<>(
            Arrays.<@Nullable Object>asList(
                over.weights(),
                over.mask(),
                inputs,
                over.preactivations(),
                over.cell().hasMemory() ? over.memories() : null,
                output,
                hidden,
                over.cell().hasMemory() ? memory : null,
                over.rows(),
                over.steps()));
    all.addAll(List.of(more));
    return all;
  }

  private void advance(long row, int step, float[] peepholes, Scratch scratch) {
    RecurrentCell cell = over.cell();
    int width = cell.width();
    int all = cell.blocksWidth();
    long at = over.at(row, step);
    float[] z = UnrolledCell.row(gemmOutput, row, all, scratch, 1);
    Simd.add(UnrolledCell.row(inputs, at, all, scratch, 2), 0, z, 0, all);
    float keep = UnrolledCell.entry(over.mask(), at, scratch, 2);
    float[] result = scratch.floats(2, width);
    if (cell.hasMemory()) {
      Nonlinearity gate = cell.gate();
      float[] kept = UnrolledCell.row(memory, row, width, scratch, 3);
      float[] unmasked = scratch.floats(4, width);
      for (int i = 0; i < width; i++) {
        z[width + i] += peepholes[i] * kept[i];
        z[3 * width + i] += peepholes[2 * width + i] * kept[i];
        unmasked[i] =
            gate.at(z[width + i]) * kept[i]
                + gate.at(z[3 * width + i]) * cell.activation().at(z[i]);
        z[2 * width + i] += peepholes[width + i] * unmasked[i];
        result[i] = gate.at(z[2 * width + i]) * cell.activation().at(unmasked[i]) * keep;
        kept[i] = unmasked[i] * keep;
      }
      memory.write(row * width, kept, 0, width);
      over.memories().write(at * width, unmasked, 0, width);
    } else {
      for (int i = 0; i < width; i++) {
        result[i] = cell.activation().at(z[i]) * keep;
      }
    }
    over.preactivations().write(at * all, z, 0, all);
    hidden.write(row * width, result, 0, width);
    output.write(at * width, result, 0, width);
  }

  /** The cell's equations in one step, after its recurrent GEMM. */
  private record ForwardStep(RecurrentForward of, int step) implements KernelOp {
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
              of.advance(row, step, peepholes, scratch);
            }
          });
    }

    @Override
    public List<Launch> launches() {
      return List.of(of.over.stepLaunch("forward_step", of.arguments(of.gemmOutput, step)));
    }
  }
}
