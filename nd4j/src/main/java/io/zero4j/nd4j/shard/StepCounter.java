package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.StepResult;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;

/** Counts a wrapper's micro-batches into optimizer steps, on ranks with data and without. */
public final class StepCounter {
  /** The wrapper's side of a step. All ranks are called alike. */
  public interface Client {
    /** The updates so far, which schedules go by. */
    int iteration();

    /** The epochs so far, which schedules go by. */
    int epoch();

    /** Hears the counters of a checkpoint that was loaded. */
    void resume(int iteration, int epoch);

    /** What else a checkpoint must hold for it. */
    default Map<String, String> state() {
      return Map.of();
    }

    /** Checks a checkpoint's {@link #state}, and returns what puts it in force. */
    default Runnable restorer(Map<String, String> state) {
      return () -> {};
    }

    /** Whether it collects a step's batches itself, and makes one pass over them. */
    default boolean mergesBatches() {
      return false;
    }

    /** Whether it has collected batches that it has yet to fit. */
    default boolean holdsBatches() {
      return false;
    }

    /**
     * Hears of a step.
     *
     * @param rows summed over the step's micro-batches and all ranks, like {@code figures}
     */
    void stepped(StepResult result, double rows, double[] figures);

    /**
     * Takes part without rows in a micro-batch of a program; false if the ranks leave that to ND4J.
     */
    default boolean joinProgram() {
      throw new IllegalStateException("only a lowered model runs programs");
    }

    /** Hears of a program's step, which may still be running. */
    default void issued(StepResult result) {}
  }

  private final Shards shards;
  private final Client client;
  private final boolean averages;

  /** The rows of the step so far, then the client's figures. */
  private final double[] sums;

  private int microBatches;
  private boolean inPass;
  private boolean inEpoch;

  /**
   * Starts before a step.
   *
   * @param averages whether the summed gradients are divided by the rows
   * @param figures how many numbers the client has summed over each step
   */
  public StepCounter(Shards shards, Client client, boolean averages, int figures) {
    this.shards = shards;
    this.client = client;
    this.averages = averages;
    this.sums = new double[1 + figures];
  }

  /** Whether a micro-batch has begun and not ended. */
  public boolean inPass() {
    return inPass;
  }

  /**
   * Waits until every rank with rows has tried its batch, before anything is changed.
   *
   * @param validation may take forward leases
   * @throws BadInputException on all ranks, if a trial throws one
   */
  public void admit(Runnable validation) {
    requireBetweenPasses();
    try {
      validation.run();
    } catch (BadInputException refused) {
      shards.lockstep().refuse(String.valueOf(refused.getMessage()));
      throw refused;
    }
    shards.lockstep().follow(RankAction.READY);
  }

  /** Begins a micro-batch. */
  public void begin() {
    requireBetweenPasses();
    shards.lockstep().beginPass();
    inPass = true;
  }

  /**
   * Runs an epoch, in which a program's gathers stay behind the next forward unless a rank needs
   * them.
   */
  public void runEpoch(Runnable epoch) {
    inEpoch = true;
    try {
      epoch.run();
    } finally {
      inEpoch = false;
    }
    shards.lockstep().refresh();
  }

  /** Has the ranks without rows {@linkplain Client#joinProgram join} a micro-batch of a program. */
  public void announceProgram() {
    requireBetweenPasses();
    shards.lockstep().meet(RankAction.PROGRAM, AnnouncedCall.NONE);
  }

  public int iteration() {
    return client.iteration();
  }

  /** Ends a program's step. A lone rank does not wait for it, nor do several in an epoch. */
  public void issued(StepResult result) {
    shards.weightCopies().forget();
    shards.lockstep().leaveStale();
    if (!inEpoch) {
      shards.lockstep().refresh();
    }
    client.issued(result);
    shards.weightCopies().writeBack();
  }

  /** Forgets a micro-batch that failed before its first gradient, if no other rank is in it. */
  public void abandon() {
    if (shards.rank().count() == 1) {
      shards.lockstep().endPass();
      inPass = false;
    }
  }

  /** Ends the micro-batch, and with the last of a step, the step. */
  public void end(double rows, double... figures) {
    shards.weightCopies().writeBack();
    shards.lockstep().endPass();
    inPass = false;
    count(rows, figures);
  }

  /** Takes part in one micro-batch of the other ranks, if they have one. */
  public void sitOut() {
    follow(RankAction.END_OF_BATCH, 0);
  }

  /** Takes part in the other ranks' passes over this batch, in which these rows count as masked. */
  public void endBatch(double rows) {
    boolean more = true;
    while (more) {
      more = follow(RankAction.END_OF_BATCH, rows);
    }
  }

  /** Takes part in the other ranks' steps until none has data, and ends a step that is short. */
  public void endData() {
    boolean more = true;
    while (more) {
      more = follow(RankAction.END_OF_DATA, 0);
    }
    if (microBatches > 0) {
      step();
    }
  }

  /** Saves the engine's state with the client's counters. All ranks call this together. */
  public void save(Path folder, Map<String, String> own) {
    requireBetweenSteps("save");
    new WrapperCheckpoints(shards, client).save(folder, own);
  }

  /** The reverse of {@link #save}. */
  public Map<String, String> load(Path folder) {
    requireBetweenSteps("load");
    return new WrapperCheckpoints(shards, client).load(folder);
  }

  private void requireBetweenSteps(String verb) {
    requireBetweenPasses();
    if (microBatches > 0 || client.holdsBatches()) {
      throw new BadInputException(
          "cannot "
              + verb
              + " a checkpoint while gradients accumulate: do it after a step, or at the end of an epoch");
    }
    shards.lockstep().meet(RankAction.CHECKPOINT, AnnouncedCall.NONE);
  }

  private boolean follow(RankAction idle, double rows) {
    requireBetweenPasses();
    RankAction last = shards.lockstep().follow(idle);
    while (last == RankAction.PROGRAM && !client.joinProgram()) {
      last = shards.lockstep().follow(idle);
    }
    if (last != idle && last != RankAction.PROGRAM) {
      count(rows);
    }
    return last != idle;
  }

  private void requireBetweenPasses() {
    shards.requireOpen();
    if (inPass) {
      throw new BadInputException(
          "an earlier batch failed halfway, so training cannot go on: consolidate(), and wrap the result again");
    }
    shards.weightCopies().writeBack();
  }

  private void count(double rows, double... figures) {
    // The engine always divides, so a sum is a step that weighs 1 in all.
    double once = microBatches == 0 && shards.rank().index() == 0 ? 1 : 0;
    shards.engine().endMicroBatch(averages ? rows : once, Double.NaN);
    sums[0] += rows;
    for (int i = 0; i < figures.length; i++) {
      sums[1 + i] += figures[i];
    }
    if (++microBatches == shards.accumulation() || client.mergesBatches()) {
      step();
    }
  }

  private void step() {
    double[] totals = shards.collectives().sum("rows and loss of the step", sums);
    Arrays.fill(sums, 0);
    microBatches = 0;
    decide(totals[0]);
    StepResult result = shards.engine().step();
    if (result.skipped() && totals[0] > 0 && shards.rank().index() == 0) {
      UserWarnings.warn(
          "Step " + result.step() + " is skipped, because its gradients are not finite");
    }
    shards.weightCopies().forget();
    shards.blocks().forEach(shards::keepGathered);
    client.stepped(result, totals[0], Arrays.copyOfRange(totals, 1, totals.length));
    shards.weightCopies().writeBack();
  }

  /** Fixes the coming update. */
  public void decide(double rows) {
    for (TensorGroup block : shards.blocks()) {
      TensorRule.decide(block.rules(), rows, client.iteration(), client.epoch());
    }
  }
}
