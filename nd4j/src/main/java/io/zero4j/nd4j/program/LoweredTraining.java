package io.zero4j.nd4j.program;

import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.StepCounter;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.control.IssuedStep;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lanes;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** Trains a lowered model: collects a step's batches on all ranks, and runs them as one program. */
public final class LoweredTraining {
  private static final String DECLINED = "declined";

  /** Null stands for a batch without rows. */
  private record Held(PlannedPass pass, @Nullable MultiDataSet batch) {}

  private final Passes passes;
  private final Shards shards;
  private final StepCounter steps;
  private final long seed;
  private final List<Held> held = new ArrayList<>();
  private final RowCapacity capacity = new RowCapacity();
  private double rowsOfStep;

  /** Tells a replay that it is still the step that was captured. */
  private @Nullable List<String> programKey;

  private StepProgram program = new StepProgram();

  /** The seed decides dropout. */
  public LoweredTraining(Passes passes, Shards shards, StepCounter steps, long seed) {
    this.passes = passes;
    this.shards = shards;
    this.steps = steps;
    this.seed = seed;
  }

  /**
   * Throws {@link BadInputException}, with nothing changed, unless {@link #offer} can take the
   * batch.
   */
  public void check(MultiDataSet batch) {
    passFor(BatchShape.of(batch), BatchShape.rowsOf(batch)).check(batch);
  }

  private PlannedPass passFor(BatchShape shape, int rows) {
    return passes.plan(shape, capacity.of(rows), Purpose.TRAINING);
  }

  /**
   * Takes a micro-batch, and with the last of a step runs that. All ranks call this or {@link
   * #decline} together.
   *
   * @param batch null on a rank without rows
   * @return false if a rank has declined, so that nothing was done
   */
  public boolean offer(@Nullable MultiDataSet batch) {
    int rows = BatchShape.rowsOf(batch);
    List<String> offers = share(batch == null ? "" : rows + "," + BatchShape.of(batch).text());
    if (offers.contains(DECLINED)) {
      return false;
    }
    List<String[]> withRows =
        offers.stream()
            .filter(offer -> !offer.isEmpty())
            .map(offer -> offer.split(",", 2))
            .toList();
    PlannedPass pass =
        passFor(
            batch == null ? BatchShape.parse(withRows.getFirst()[1]) : BatchShape.of(batch), rows);
    capacity.used(rows);
    rowsOfStep += withRows.stream().mapToInt(offer -> Integer.parseInt(offer[0])).sum();
    boolean last = held.size() + 1 == shards.microBatches();
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      held.add(new Held(pass, batch == null || last ? batch : batch.copy()));
    }
    if (last) {
      endStep();
    }
    return true;
  }

  /** Gives the next pass as many rows as the last, so that it finds that one's recurrent state. */
  public void keepRows() {
    capacity.keep();
  }

  /** Leaves the other ranks' batches, and this rank's, to ND4J's kernels. */
  public void decline() {
    share(DECLINED);
  }

  private List<String> share(String mine) {
    return shards.rank().count() == 1
        ? List.of(mine)
        : shards.rank().shareOnHost("the ranks' batches", mine);
  }

  public boolean holdsBatches() {
    return !held.isEmpty();
  }

  /** Runs the step, even if it is short of batches. All ranks call this together. */
  public void endStep() {
    while (held.size() < shards.microBatches()) {
      held.add(new Held(held.getLast().pass, null));
    }
    // A rank may not replay while another launches, so all start anew when one must.
    PlannedPass first = held.getFirst().pass;
    boolean alike = held.stream().allMatch(each -> each.pass.equals(first));
    List<String> key =
        share(
            alike
                ? passes.allocations()
                    + ","
                    + first.request.rows()
                    + ","
                    + first.request.shape().text()
                : "");
    steps.decide(rowsOfStep);
    if (!key.equals(programKey) || key.contains("")) {
      program = new StepProgram();
      programKey = key;
    }
    rowsOfStep = 0;
    IssuedStep step;
    try {
      step = shards.engine().train(program);
    } finally {
      held.clear();
    }
    steps.issued(step);
  }

  /** The batches that are held. It is known by identity. */
  private final class StepProgram implements Program {
    private int loaded;

    @Override
    public void load(int index, Lanes lanes) {
      loaded = index;
      long microBatch =
          ((long) steps.iteration() * held.size() + index) * shards.rank().count()
              + shards.rank().index();
      held.get(index)
          .pass
          .load(passes.memory(), held.get(index).batch, seed, microBatch << Integer.SIZE);
    }

    @Override
    public void run(MicroBatch batch) {
      held.get(loaded).pass.run(passes.memory(), batch);
    }
  }
}
