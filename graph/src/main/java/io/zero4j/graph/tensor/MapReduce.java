package io.zero4j.graph.tensor;

import io.zero4j.graph.NodeContext;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * Computes a term of up to three operands that broadcast, in fp32, and reduces it over the axes
 * along which the output has size 1. Each buffer may have any floating type.
 *
 * @param maximum whether it takes the largest term, and not the sum
 * @param partials fp32 scratch, for a GPU to share out few results of many terms; else empty
 */
record MapReduce(
    Term term,
    float constant,
    boolean maximum,
    List<Operand> operands,
    Operand output,
    Buffer partials)
    implements KernelOp {
  private static final int THREADS = 256;
  private static final int MOST_PACK = 8;
  private static final int TERMS_PER_SLAB = 256;
  private static final int TERMS_PER_TASK = 16 * Workers.TILE;

  /** So many partial results keep a GPU busy. */
  private static final int ENOUGH_RESULTS = 1 << 17;

  private static final int MOST_SLABS = 512;

  static void sum(
      NodeContext context, Term term, float constant, Operand output, Operand... operands) {
    context.launch(of(term, constant, false, List.of(operands), output, floats(context)));
  }

  static void max(NodeContext context, Operand output, Operand input) {
    context.launch(of(Term.SCALED, 1, true, List.of(input), output, floats(context)));
  }

  private static LongFunction<Buffer> floats(NodeContext context) {
    return elements -> context.scratch(DataType.FP32, elements);
  }

  static MapReduce of(
      Term term,
      float constant,
      boolean maximum,
      List<Operand> operands,
      Operand output,
      LongFunction<Buffer> floats) {
    IterationAxes axes = IterationAxes.of(operands, output);
    long results = output.buffer().elements();
    long slabs =
        Math.min(
            IterationAxes.count(axes.reduced())
                / (axes.along() ? THREADS * MOST_PACK : TERMS_PER_SLAB),
            Math.min(MOST_SLABS, ENOUGH_RESULTS / results / (axes.along() ? THREADS : 1)));
    return new MapReduce(
        term, constant, maximum, operands, output, floats.apply(slabs > 1 ? slabs * results : 0));
  }

  @Override
  public void declare(Accesses accesses) {
    operands.forEach(operand -> accesses.reads(operand.buffer()));
    accesses.writes(output.buffer()).scratch(partials);
  }

  /** Goes in runs along the innermost axis, where an operand is contiguous or repeats. */
  @Override
  public void run(Workers workers) {
    IterationAxes axes = IterationAxes.of(operands, output);
    long inner = axes.inner().size();
    long terms = IterationAxes.count(axes.reduced());
    long width = axes.along() ? 1 : inner;
    long runs = Math.ceilDiv(width, Workers.TILE);
    workers.ranges(
        output.buffer().elements() / width * runs,
        Math.ceilDiv(TERMS_PER_TASK, terms * Math.min(width, Workers.TILE)),
        (first, end, scratch) -> {
          for (long run = first; run < end; run++) {
            long column = run % runs * Workers.TILE;
            int count = (int) Math.min(Workers.TILE, width - column);
            reduce(axes, terms, run / runs * width + column, count, scratch);
          }
        });
  }

  private void reduce(IterationAxes axes, long terms, long first, int results, Scratch scratch) {
    float[] totals = scratch.floats(IterationAxes.OPERANDS, results);
    Arrays.fill(totals, 0, results, identity());
    long inner = axes.inner().size();
    for (long index = 0; index < terms; ) {
      int count = axes.along() ? (int) Math.min(Workers.TILE, inner - index % inner) : results;
      float[] a = fetch(axes, 0, first, index, count, scratch);
      float[] b = fetch(axes, 1, first, index, count, scratch);
      float[] c = fetch(axes, 2, first, index, count, scratch);
      float ofRun = identity();
      for (int i = 0; i < count; i++) {
        float value = term.java().of(a[i], b[i], c[i], constant);
        if (axes.along()) {
          ofRun = combine(ofRun, value);
        } else {
          totals[i] = combine(totals[i], value);
        }
      }
      totals[0] = combine(totals[0], ofRun);
      index += axes.along() ? count : 1;
    }
    output.buffer().write(first, totals, 0, results);
  }

  private float identity() {
    return maximum ? Float.NEGATIVE_INFINITY : 0;
  }

  private float combine(float x, float y) {
    return maximum ? Math.max(x, y) : x + y;
  }

  private float[] fetch(
      IterationAxes axes, int operand, long result, long index, int count, Scratch scratch) {
    float[] values = scratch.floats(operand, count);
    if (operand < operands.size()) {
      long at =
          IterationAxes.offset(axes.kept(), result, operand)
              + IterationAxes.offset(axes.reduced(), index, operand);
      boolean repeats = axes.inner().strides().get(operand) == 0;
      operands.get(operand).buffer().read(at, values, 0, repeats ? 1 : count);
      Arrays.fill(values, repeats ? 1 : count, count, values[0]);
    }
    return values;
  }

  @Override
  public List<Launch> launches() {
    if (partials.elements() == 0) {
      return List.of(launch(output.buffer()));
    }
    int results = Math.toIntExact(output.buffer().elements());
    Operand slabs = new Operand(partials, List.of((int) (partials.elements() / results), results));
    MapReduce finish =
        new MapReduce(
            Term.SCALED,
            1,
            maximum,
            List.of(slabs),
            new Operand(output.buffer(), List.of(1, results)),
            partials);
    return List.of(launch(partials), finish.launch(output.buffer()));
  }

  private Launch launch(Buffer target) {
    IterationAxes whole = IterationAxes.of(operands, output);
    int pack =
        Launch.packWidth(
            (int) Long.lowestOneBit(whole.inner().size() | MOST_PACK),
            whole.along() ? null : target);
    Kernel kernel = Kernel.of(MapReduce.class, "map_reduce.cu", "map_reduce");
    List<@Nullable Object> arguments = new ArrayList<>();
    for (int i = 0; i < IterationAxes.OPERANDS; i++) {
      Buffer buffer = i < operands.size() ? operands.get(i).buffer() : null;
      pack = Launch.packWidth(pack, whole.inner().strides().get(i) == 0 ? null : buffer);
      kernel =
          kernel.with("ABC".substring(i, i + 1), buffer == null ? DataType.FP32 : buffer.type());
      arguments.add(buffer);
    }
    IterationAxes axes = whole.inPacks(pack);
    int results = Math.toIntExact(IterationAxes.count(axes.kept()));
    int terms = Math.toIntExact(IterationAxes.count(axes.reduced()));
    int room = axes.along() ? THREADS : THREADS / Math.min(32, Integer.highestOneBit(results));
    int lanes = Math.min(room, Integer.highestOneBit(Math.max(1, terms / 2)));
    arguments.addAll(List.of(constant, target, results, terms, lanes));
    for (List<IterationAxes.Axis> kind : List.of(axes.kept(), axes.reduced())) {
      for (int i = 0; i < IterationAxes.MOST; i++) {
        IterationAxes.Axis axis = i < kind.size() ? kind.get(i) : IterationAxes.Axis.NONE;
        arguments.add(Math.toIntExact(axis.size()));
        arguments.addAll(axis.strides());
      }
    }
    return kernel
        .with("OUT", target.type())
        .with("PACK", pack)
        .with("TERM", term.cuda())
        .with("MAXIMUM", maximum)
        .with("KEPT", axes.kept().size())
        .with("REDUCED", axes.reduced().size())
        .with("ALONG", axes.along())
        .launch(Math.ceilDiv(results, THREADS / lanes), THREADS, arguments.toArray())
        .withBlocksY(target.elements() / output.buffer().elements());
  }
}
