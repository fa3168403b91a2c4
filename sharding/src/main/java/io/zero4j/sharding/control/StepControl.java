package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.host.Counted;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.checkpoint.Progress;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.seam.Wiring;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Ends steps without the host's waiting for them. The host sends rates ahead through pinned memory,
 * the device decides, and the host reads the outcome back when it is asked for or the next step
 * ends.
 */
public final class StepControl {
  private static final int MOST_SKIPS_IN_A_ROW = 100;

  private final Wiring wiring;
  private final Lanes lanes;
  private final Optimizer optimizer;
  private final UpdateInputs inputs;
  private final Decide decide;
  private final Summarize summarize;

  /** This rank's figures from the host, then each group's coefficients. */
  private final Copy send;

  private final Copy receive;
  private final Norms norms;

  private List<String> earlierOrder = List.of();
  private List<String> order = List.of();
  private long hashOfOrder;
  private @Nullable Pending last;

  /** What the first step, or the first after a checkpoint was loaded, starts from. */
  private Outcome origin;

  private long steps;
  private long updates;
  private int skipsInARow;

  /** Reserves its memory. For {@code expectedWeight} see {@link MicroBatch#lossFactor}. */
  public StepControl(Wiring wiring, double expectedWeight) {
    this.wiring = wiring;
    this.lanes = wiring.lanes();
    this.optimizer = wiring.settings().optimizer();
    List<ParameterGroup> groups = wiring.layout().groups();
    long coefficients = (long) groups.size() * UpdateRule.COEFFICIENTS;
    long tableLength = Figures.LENGTH + coefficients / 2;
    send = new Copy(pinned(tableLength), onDevice(DataType.FP64, tableLength));
    receive = new Copy(onDevice(DataType.FP64, Outcome.LENGTH), pinned(Outcome.LENGTH));
    inputs =
        new UpdateInputs(
            optimizer.rule(), onDevice(DataType.FP32, 1), coefficientsIn(send.to()), groups);
    Communicator world = wiring.reduce().world();
    Buffer figures =
        wiring.reserveOnWire(Category.BUFFERS, DataType.FP64, (long) Figures.LENGTH * world.size());
    Buffer mine = figures.slice((long) Figures.LENGTH * world.rank(), Figures.LENGTH);
    norms = new Norms(wiring);
    summarize =
        new Summarize(
            send.to().slice(0, Figures.LENGTH), norms.counted(), onDevice(DataType.FP64, 2), mine);
    Decide.Rules rules =
        new Decide.Rules(
            wiring.reduce().replica().size(),
            wiring.settings().clipNorm(),
            expectedWeight,
            wiring.precision().lossScaling());
    decide =
        new Decide(rules, figures, receive.from(), inputs.verdict(), onDevice(DataType.FP32, 1));
    origin = Outcome.initial(rules.scaling());
  }

  private Buffer onDevice(DataType type, long elements) {
    return wiring.arena().reserve(Category.BUFFERS, type, elements);
  }

  private Buffer pinned(long elements) {
    return wiring.arena().reserve(Placement.STAGING, Category.BUFFERS, DataType.FP64, elements);
  }

  private static Buffer coefficientsIn(Buffer table) {
    return table.slice(Figures.LENGTH, table.elements() - Figures.LENGTH).as(DataType.FP32);
  }

  /** Sets the first loss scale, once the arena has its memory. */
  public void start() {
    origin.write(receive.to());
    lanes.issue(Lane.COMPUTE, new Copy(receive.to(), receive.from()));
    lanes.issue(
        Lane.COMPUTE,
        new Gaussian.Fill(
            new Gaussian((float) (origin.scale() / decide.rules().expectedWeight()), 0, 0),
            0,
            lossFactor()));
  }

  /** Waits for the last step, and counts those without an update. */
  public long skippedSteps() {
    awaitLast();
    return steps - updates;
  }

  /** Waits for the last step, and says what the next starts from. */
  public Progress progress() {
    Outcome now = last == null ? origin : last.outcome();
    double scale = decide.rules().scaling().isDynamic() ? now.scale() : 0;
    return new Progress(steps, updates, skipsInARow, scale, now.patience(), now.calm());
  }

  /** The reverse of {@link #progress}. The loss scale is kept only if it was and is dynamic. */
  public void resume(Progress from) {
    LossScaling scaling = decide.rules().scaling();
    double scale = from.lossScale();
    origin =
        scaling.isDynamic() && scale > 0
            ? new Outcome(Outcome.Status.APPLIED, 0, 0, scale, scale, from.patience(), from.calm())
            : Outcome.initial(scaling);
    last = null;
    steps = from.steps();
    updates = from.updates();
    skipsInARow = from.skipsInRow();
    lanes.awaitOnHost(receive.to());
    start();
  }

  /** The number of the latest step that was prepared, from 1. */
  public long steps() {
    return steps;
  }

  public UpdateInputs updateInputs() {
    return inputs;
  }

  /** See {@link MicroBatch#lossFactor}. */
  public Buffer lossFactor() {
    return decide.lossFactor();
  }

  /** See {@link MicroBatch#tally}. */
  public Buffer tally() {
    return summarize.tally();
  }

  /**
   * What {@link #lossFactor} holds for the coming step. Under dynamic scaling this waits for the
   * last one.
   */
  public double lossFactorOnHost() {
    LossScaling scaling = decide.rules().scaling();
    return (last != null && scaling.isDynamic() ? last.outcome().scale() : origin.scale())
        / decide.rules().expectedWeight();
  }

  /** Adds a bucket's finished gradient shard to the norm. */
  public void measure(Bucket bucket, Buffer gradients) {
    norms.measure(bucket, gradients);
  }

  /** See {@link io.zero4j.sharding.HostLoop#gradientSquares}. */
  public Map<GroupRule, Double> squaresByRule() {
    return norms.sharesByRule();
  }

  /** Waits for the last step, and throws if it failed. */
  public void awaitLast() {
    if (last != null) {
      last.outcome();
    }
  }

  /**
   * Writes what the host knows of the step that is about to end. That needs the outcome of the one
   * before, since the schedule moves only on applied updates.
   *
   * @param earlier the collectives between the last step and those that {@link #conclude} hears of
   */
  public StepResult prepare(double lossSum, double weight, List<String> earlier) {
    awaitLast();
    double rate = optimizer.rate().at(updates + 1);
    float[] table = new float[(int) inputs.coefficients().elements()];
    for (int index = 0; index < inputs.groups().size(); index++) {
      ParameterGroup group = inputs.groups().get(index);
      double[] values =
          optimizer
              .rule()
              .coefficients(
                  updates + 1,
                  rate * group.rateFactor(),
                  group.weightDecay().orElse(optimizer.weightDecay()));
      for (int i = 0; i < values.length; i++) {
        table[index * UpdateRule.COEFFICIENTS + i] = (float) values[i];
      }
    }
    coefficientsIn(send.from()).write(0, table, 0, table.length);
    earlierOrder = earlier;
    new Figures(0, lossSum, weight, orderHash()).write(send.from());
    last = new Pending(++steps, rate);
    return last;
  }

  /**
   * Issues the end of the prepared step. Every update of the step before must have been issued.
   *
   * @param collectives the step's, in order; a replay of these ops keeps their hash
   */
  public void conclude(List<String> collectives) {
    order = collectives;
    hashOfOrder = Counted.key(0, String.join(System.lineSeparator(), collectives));
    Figures prepared = Figures.read(send.from(), 0);
    new Figures(0, prepared.loss(), prepared.weight(), orderHash()).write(send.from());
    lanes.issue(Lane.REDUCE, send);
    lanes.issue(Lane.REDUCE, summarize);
    Communicator world = wiring.reduce().world();
    if (world.size() > 1) {
      lanes.issue(
          Lane.REDUCE,
          new Collective(
              world, "end of the step", Transfer.allGather(summarize.figures(), decide.figures())));
    }
    lanes.issue(Lane.REDUCE, decide);
    lanes.issue(Lane.REDUCE, receive);
  }

  /** 52 bits, which an fp64 holds exactly. */
  private double orderHash() {
    return (double)
        (Counted.key(hashOfOrder, String.join(System.lineSeparator(), earlierOrder)) >>> 12);
  }

  private void book(Outcome outcome) {
    skipsInARow = outcome.status() == Outcome.Status.APPLIED ? 0 : skipsInARow + 1;
    switch (outcome.status()) {
      case APPLIED -> updates++;
      case OUT_OF_STEP ->
          throw Collective.outOfStep(
              wiring
                  .site()
                  .firstDifference(Stream.concat(earlierOrder.stream(), order.stream()).toList())
                  .orElse("their collectives differ"));
      case OVERFLOW_AT_LOWEST_SCALE ->
          throw new RunFailedException(
              "step "
                  + steps
                  + " has gradients that are not finite even at the lowest loss scale, "
                  + outcome.scale()
                  + ": lower the learning rate, or train in bf16");
      case OVERFLOW, NOTHING_COUNTED -> {
        if (skipsInARow >= MOST_SKIPS_IN_A_ROW) {
          throw new RunFailedException(
              skipsInARow
                  + " steps in a row were skipped, up to step "
                  + steps
                  + (outcome.status() == Outcome.Status.OVERFLOW
                      ? ", because their gradients are not finite: lower the learning rate or the loss scale, and check the data"
                      : ", because no micro-batch had any weight: check the data"));
        }
      }
    }
  }

  private final class Pending implements StepResult {
    private final long step;
    private final double rate;
    private @Nullable Outcome outcome;
    private @Nullable RunFailedException failure;

    Pending(long step, double rate) {
      this.step = step;
      this.rate = rate;
    }

    Outcome outcome() {
      if (failure != null) {
        throw new RunFailedException(String.valueOf(failure.getMessage()), failure);
      }
      if (outcome == null) {
        try {
          lanes.awaitOnHost(receive.to());
          outcome = Outcome.read(receive.to());
          book(outcome);
        } catch (RunFailedException first) {
          failure = first;
          throw first;
        }
      }
      return outcome;
    }

    @Override
    public long step() {
      return step;
    }

    @Override
    public double loss() {
      return outcome().loss();
    }

    @Override
    public double gradientNorm() {
      return outcome().norm();
    }

    @Override
    public double learningRate() {
      return rate;
    }

    @Override
    public double lossScale() {
      return outcome().usedScale();
    }

    @Override
    public boolean skipped() {
      return outcome().status() != Outcome.Status.APPLIED;
    }

    @Override
    public String toString() {
      return String.format(
          Locale.ROOT,
          "step %d: loss %.4f, gradient norm %.4g, rate %.3g%s",
          step,
          loss(),
          gradientNorm(),
          rate,
          skipped() ? ", skipped" : "");
    }
  }
}
