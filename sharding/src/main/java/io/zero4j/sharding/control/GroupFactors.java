package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.optim.GradientScaling;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.schedule.Lane;
import java.lang.foreign.ValueLayout;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Finds on the device what each group's gradients are multiplied by, once the step is decided. */
final class GroupFactors {
  /**
   * A group's {@link GradientScaling} in the step's table, as fp32 in this order.
   *
   * @param normOf the first group that shares its norm
   * @param firstPartial where this rank's partial sums of its squares are
   */
  record FactorRow(
      int mode, float threshold, float divisor, int normOf, int firstPartial, int partials) {
    static FactorRow read(float[] rows, int group) {
      int at = group * UpdateRule.COEFFICIENTS;
      return new FactorRow(
          (int) rows[at],
          rows[at + 1],
          rows[at + 2],
          (int) rows[at + 3],
          (int) rows[at + 4],
          (int) rows[at + 5]);
    }

    void write(float[] table, int at) {
      float[] values = {
        (float) mode, threshold, divisor, (float) normOf, (float) firstPartial, (float) partials
      };
      System.arraycopy(values, 0, table, at, values.length);
    }
  }

  private static final int THREADS = 256;

  private final Wiring wiring;
  private final OptimizerGroups groups;
  private final Norms norms;
  private final GroupSquares sum;
  private final FindFactors find;

  GroupFactors(
      Wiring wiring, UpdateInputs inputs, Norms norms, Buffer outcome, double expectedWeight) {
    this.wiring = wiring;
    this.groups = inputs.groups();
    this.norms = norms;
    int count = groups.haveOwnFactors() ? groups.size() : 0;
    Buffer rows =
        inputs.coefficients().slice(groups.factorRowsAt(), (long) count * UpdateRule.COEFFICIENTS);
    Buffer squares = wiring.reserveOnWire(Category.BUFFERS, DataType.FP32, count);
    sum = new GroupSquares(rows, norms.partials(), squares);
    find = new FindFactors(rows, squares, outcome, expectedWeight, inputs.gradientFactor());
  }

  /** Writes its rows into the table of the step that is about to end. */
  @SuppressWarnings("EnumOrdinal")
  void describe(float[] table) {
    Map<Object, Integer> firsts = new HashMap<>();
    for (int group = 0; group < sum.squares.elements(); group++) {
      GradientScaling scaling = groups.scaling(group);
      Norms.Span span = norms.span(groups.get(group).settings());
      firsts.putIfAbsent(scaling.normOf(), group);
      new FactorRow(
              scaling.mode().ordinal(),
              (float) scaling.threshold(),
              (float) scaling.divisor(),
              firsts.getOrDefault(scaling.normOf(), group),
              (int) span.first(),
              (int) span.count())
          .write(table, groups.factorRowsAt() + group * UpdateRule.COEFFICIENTS);
    }
  }

  /** Issues what follows the step's decision. */
  void issue() {
    if (!groups.haveOwnFactors()) {
      return;
    }
    if (groups.needNorms()) {
      wiring.lanes().issue(Lane.REDUCE, sum);
      Communicator owners = wiring.reduce().shard();
      if (owners.size() > 1) {
        Transfer transfer = Transfer.allReduce(sum.squares);
        wiring.lanes().issue(Lane.REDUCE, new Collective(owners, "norms of the layers", transfer));
      }
    }
    wiring.lanes().issue(Lane.REDUCE, find);
  }

  /** Adds up each group's partial sums of squares. */
  record GroupSquares(Buffer rows, Buffer partials, Buffer squares) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(rows, partials).writes(squares);
    }

    @Override
    public void run(Workers workers) {
      float[] table = rows.segment().toArray(ValueLayout.JAVA_FLOAT);
      double[] all = partials.segment().toArray(ValueLayout.JAVA_DOUBLE);
      for (int group = 0; group < squares.elements(); group++) {
        FactorRow row = FactorRow.read(table, group);
        double total = 0;
        for (int i = 0; i < row.partials; i++) {
          total += all[row.firstPartial + i];
        }
        squares.segment().setAtIndex(ValueLayout.JAVA_FLOAT, group, (float) total);
      }
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(GroupFactors.class, "group_factors.cu", "group_squares")
              .launch(squares.elements(), THREADS, rows, partials, squares));
    }
  }

  /** Writes each group's factor after the step's, in {@code gradientFactor}. */
  record FindFactors(
      Buffer rows, Buffer squares, Buffer outcome, double expectedWeight, Buffer gradientFactor)
      implements KernelOp {
    /** DL4J's stand-in for a norm of zero. */
    private static final double LEAST_NORM = 1e-5;

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(rows, squares, outcome).writes(gradientFactor);
    }

    @Override
    public void run(Workers workers) {
      float[] table = rows.segment().toArray(ValueLayout.JAVA_FLOAT);
      float[] sums = squares.segment().toArray(ValueLayout.JAVA_FLOAT);
      float step = gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0);
      double lossFactor = StepOutcome.read(outcome).usedScale() / expectedWeight;
      double[] means = new double[sums.length];
      double[] shared = new double[sums.length];
      for (int group = 0; group < sums.length; group++) {
        FactorRow row = FactorRow.read(table, group);
        means[group] = row.divisor == 0 ? step : 1 / (row.divisor * lossFactor);
        shared[row.normOf] += sums[group] * means[group] * means[group];
      }
      for (int group = 0; group < sums.length; group++) {
        FactorRow row = FactorRow.read(table, group);
        double norm = Math.sqrt(shared[row.normOf]);
        double factor =
            switch (GradientScaling.Mode.values()[row.mode]) {
              case PLAIN -> means[group];
              case RENORMALIZE -> means[group] / (norm == 0 ? LEAST_NORM : norm);
              case CLIP -> means[group] * (norm > row.threshold ? row.threshold / norm : 1);
              case AS_WRITTEN -> 1;
            };
        // Only a skipped step has the factor 0, and none may overflow.
        float bounded = Math.min(Math.max((float) factor, Float.MIN_NORMAL), Float.MAX_VALUE);
        gradientFactor
            .segment()
            .setAtIndex(ValueLayout.JAVA_FLOAT, 1L + group, step == 0 ? 0 : bounded);
      }
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(GroupFactors.class, "group_factors.cu", "find_factors")
              .launch(
                  squares.elements(), 32, rows, squares, outcome, expectedWeight, gradientFactor));
    }
  }
}
