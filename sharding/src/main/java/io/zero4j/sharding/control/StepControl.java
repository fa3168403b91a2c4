package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.checkpoint.StepCounts;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.stream.Stream;

/**
 * Ends steps without the host's waiting for them. The host sends learning rates ahead through
 * pinned memory, the device decides, and the host reads the outcome back when it needs it. The host
 * may issue a step while the one before still runs, so steps take turns in two sets of pinned
 * buffers, and the copies to and from those are no part of a graph.
 */
public final class StepControl {
  private static final int MOST_STEPS_IN_FLIGHT = 2;

  /**
   * The host's side of one step.
   *
   * @param send this rank's figures, then the candidates of {@link ChooseCoefficients}
   */
  private record Mailbox(Copy send, PublishOutcome receive) {}

  /** What {@link #prepare} leaves for {@link #publish}. */
  private record Prepared(
      double learningRateAfterUpdate, double learningRateAfterSkip, List<String> earlier) {}

  private final Wiring wiring;
  private final Lanes lanes;
  private final Optimizer optimizer;
  private final UpdateInputs inputs;
  private final ChooseCoefficients choose;
  private final DecideUpdate decide;
  private final CollectStatistics summarize;
  private final Norms norms;
  private final GroupFactors factors;
  private final StepLedger ledger;
  private final List<Mailbox> mailboxes;

  private Prepared prepared = new Prepared(0, 0, List.of());
  private List<String> order = List.of();

  /** Reserves its memory. For {@code expectedWeight} see {@link MicroBatch#lossFactor}. */
  public StepControl(List<Wiring> wirings, double expectedWeight) {
    this.wiring = wirings.getFirst();
    this.lanes = wiring.lanes();
    this.optimizer = wiring.settings().optimizer();
    ledger = new StepLedger(wiring);
    OptimizerGroups groups = new OptimizerGroups(wiring.layout(), wiring.settings());
    // Two fp32 coefficients take the room of one fp64.
    long setLength = groups.tableLength() / 2;
    Buffer tables = onDevice(DataType.FP64, StepStatistics.LENGTH + 3 * setLength);
    Buffer table = tables.slice(0, StepStatistics.LENGTH + 2 * setLength);
    Buffer chosen = tables.slice(table.elements(), setLength).as(DataType.FP32);
    Buffer outcome = onDevice(DataType.FP64, StepOutcome.LENGTH);
    mailboxes =
        Stream.generate(() -> reserveMailbox(table, outcome)).limit(MOST_STEPS_IN_FLIGHT).toList();
    choose = new ChooseCoefficients(outcome, candidatesIn(table), chosen);
    inputs =
        new UpdateInputs(groups, onDevice(DataType.FP32, groups.gradientFactorLength()), chosen);

    Communicator world = wiring.reduce().world();
    Buffer figures =
        wiring.reserveOnWire(
            Category.BUFFERS, DataType.FP64, (long) StepStatistics.LENGTH * world.size());
    Buffer mine = figures.slice((long) StepStatistics.LENGTH * world.rank(), StepStatistics.LENGTH);
    norms = new Norms(wirings);
    summarize =
        new CollectStatistics(
            table.slice(0, StepStatistics.LENGTH),
            0,
            norms.counted(),
            onDevice(DataType.FP64, 2),
            mine);
    DecideUpdate.Rules rules =
        new DecideUpdate.Rules(
            norms.replicas(),
            wiring.settings().clipNorm(),
            expectedWeight,
            wiring.precision().lossScaling());
    decide =
        new DecideUpdate(rules, figures, outcome, inputs.stepFactor(), onDevice(DataType.FP32, 1));
    factors = new GroupFactors(wiring, inputs, norms, outcome, expectedWeight);
  }

  private Buffer onDevice(DataType type, long elements) {
    return wiring.arena().reserve(Category.BUFFERS, type, elements);
  }

  private Mailbox reserveMailbox(Buffer table, Buffer outcome) {
    long length = table.elements();
    Buffer pinned =
        wiring
            .arena()
            .reserve(
                Placement.STAGING,
                Category.BUFFERS,
                DataType.FP64,
                length + StepOutcome.LENGTH + 1);
    return new Mailbox(
        new Copy(pinned.slice(0, length), table),
        new PublishOutcome(
            outcome,
            pinned.slice(length, StepOutcome.LENGTH),
            pinned.slice(length + StepOutcome.LENGTH, 1).as(DataType.INT64)));
  }

  private Mailbox nextMailbox() {
    return mailboxes.get(Math.floorMod(ledger.steps(), MOST_STEPS_IN_FLIGHT));
  }

  private static Buffer candidatesIn(Buffer table) {
    return table
        .slice(StepStatistics.LENGTH, table.elements() - StepStatistics.LENGTH)
        .as(DataType.FP32);
  }

  /** Sets the first loss scale, once the arena has its memory. */
  public void start() {
    StepOutcome origin = ledger.latest();
    Buffer onHost = nextMailbox().receive.onHost();
    lanes.awaitOnHost(onHost);
    origin.write(onHost);
    lanes.issue(Lane.COMPUTE, new Copy(onHost, decide.outcome()));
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
    return ledger.steps() - ledger.updates();
  }

  /** Waits for the last step, and says what the next starts from. */
  public StepCounts progress() {
    return ledger.progress();
  }

  /** The reverse of {@link #progress}. The loss scale is kept only if it was and is dynamic. */
  public void resume(StepCounts from) {
    ledger.resume(from);
    start();
  }

  /** The number of steps that have been issued. */
  public long steps() {
    return ledger.steps();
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
    return (scaling.isDynamic() ? ledger.latest().scale() : scaling.initial())
        / decide.rules().expectedWeight();
  }

  /** Adds a bucket's finished gradient shard to the norm. */
  public void measure(Wiring of, Bucket bucket, Buffer gradients) {
    norms.measure(of, bucket, gradients);
  }

  /** Waits for the last step, and throws if it failed. */
  public void awaitLast() {
    ledger.awaitAllBut(0);
  }

  /**
   * Sends what the host knows of the step that is about to end, and waits for the last step but
   * one. Schedules move only on applied updates, so while the last step's outcome is unread, the
   * device gets the coefficients for either.
   *
   * @param earlier the collectives between the last step and those that {@link #conclude} hears of
   */
  public void prepare(double lossSum, double weight, List<String> earlier) {
    // That also frees the mailbox.
    ledger.awaitAllBut(MOST_STEPS_IN_FLIGHT - 1);
    Copy send = nextMailbox().send;
    long afterSkip = ledger.updates() + 1;
    long afterUpdate = afterSkip + ledger.unreadSteps();
    double learningRateAfterSkip = optimizer.learningRate().at(afterSkip);
    double learningRateAfterUpdate =
        afterUpdate == afterSkip ? learningRateAfterSkip : optimizer.learningRate().at(afterUpdate);
    int length = (int) inputs.coefficients().elements();
    Buffer candidates = candidatesIn(send.from());
    candidates.write(0, coefficients(afterUpdate, learningRateAfterUpdate), 0, length);
    candidates.write(length, coefficients(afterSkip, learningRateAfterSkip), 0, length);
    new StepStatistics(0, lossSum, weight, hash(1, earlier)).write(send.from());
    lanes.issue(Lane.REDUCE, send);
    prepared = new Prepared(learningRateAfterUpdate, learningRateAfterSkip, earlier);
  }

  /** Every group's, for applied update number {@code update}. */
  private float[] coefficients(long update, double learningRate) {
    float[] table = inputs.groups().table(update, learningRate);
    factors.describe(table);
    return table;
  }

  /**
   * Issues the end of the prepared step, in ops that may be replayed. Every update of the step
   * before must have been issued.
   *
   * @param collectives the step's, in order; a replay of these ops keeps their hash
   */
  public void conclude(List<String> collectives) {
    order = collectives;
    inputs.groups().takeUpRules();
    lanes.issue(Lane.REDUCE, choose);
    lanes.issue(Lane.REDUCE, summarize.withOrder(hash(0, collectives)));
    Communicator world = wiring.reduce().world();
    if (world.size() > 1) {
      lanes.issue(
          Lane.REDUCE,
          new Collective(
              world, "end of the step", Transfer.allGather(summarize.figures(), decide.figures())));
    }
    lanes.issue(Lane.REDUCE, decide);
    factors.issue();
  }

  /** Sends the outcome to the host, after {@link #conclude}'s ops or their replay. */
  public IssuedStep publish() {
    PublishOutcome receive = nextMailbox().receive;
    // Ahead of the updates in their own lane, where it cannot be held up behind one.
    lanes.issue(Lane.GATHER, receive);
    return ledger.add(
        receive,
        prepared.learningRateAfterUpdate,
        prepared.learningRateAfterSkip,
        Stream.concat(prepared.earlier.stream(), order.stream()).toList());
  }

  /** 52 bits, so that an fp64 holds the sum of two exactly. */
  private static double hash(long seed, List<String> collectives) {
    return (double) (CounterRng.key(seed, String.join(System.lineSeparator(), collectives)) >>> 12);
  }
}
