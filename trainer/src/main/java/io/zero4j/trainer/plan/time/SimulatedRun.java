package io.zero4j.trainer.plan.time;

import io.zero4j.prefetch.SmBudget;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.trainer.job.DryRun;
import io.zero4j.trainer.job.RankTrainer;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.zeroplus.ZeroPlusSettings;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;

/** A job's steps on the dry-run device: what they send, and how long they would take. */
public final class SimulatedRun {
  /** One step is eager, one is captured, and the third is like all later ones. */
  private static final int STEPS = 3;

  /**
   * The micro-batches between a step's first and last are all alike. So a step with many is
   * rehearsed with this many and with one more, and the difference is repeated.
   */
  private static final int SHORT_ACCUMULATION = 3;

  private record Take(TaskGraph taskGraph, Traffic traffic) {}

  private final TrainingJob job;
  private final int ranksPerNode;
  private final double cores;
  private final Take shorter;
  private final Take longer;
  private final long repeats;

  /**
   * Runs rank 0's engine and model for a few steps, with no data and no tensors.
   *
   * @param cores the rank's, on the machine that is planned for
   */
  public SimulatedRun(TrainingJob planned, int ranksPerNode, double cores) {
    this.cores = cores;
    this.job = compressingAsInLastStep(asInLastStep(planned));
    this.ranksPerNode = ranksPerNode;
    boolean whole = job.batch().accumulation() <= 2 * SHORT_ACCUMULATION;
    shorter = take(whole ? job : accumulating(SHORT_ACCUMULATION));
    longer = whole ? shorter : take(accumulating(SHORT_ACCUMULATION + 1));
    repeats = whole ? 0 : job.batch().accumulation() - SHORT_ACCUMULATION;
  }

  /** A run's summary tells of its last step, by which gradients may no longer be quantized. */
  private static TrainingJob asInLastStep(TrainingJob job) {
    OptionalLong exactFrom =
        job.resolved()
            .zeroPlus()
            .gradients()
            .map(ZeroPlusSettings.Gradients::exactFromStep)
            .orElse(OptionalLong.empty());
    if (exactFrom.isEmpty()) {
      return job;
    }
    long step = exactFrom.getAsLong() <= job.config().job().train().steps() ? 1 : STEPS + 1;
    return job.with(
        Map.of("zero_optimization.zeropp_exact_gradients_from_step", step), job.ranks());
  }

  /** By that step, they may also have come to be compressed. */
  private static TrainingJob compressingAsInLastStep(TrainingJob job) {
    return job.resolved()
        .zeroPlus()
        .compression()
        .map(
            compression ->
                compression.startStep() <= job.config().job().train().steps() ? 1 : STEPS + 1)
        .map(step -> job.with(Map.of("gradient_compression.start_step", step), job.ranks()))
        .orElse(job);
  }

  private TrainingJob accumulating(int microBatches) {
    return job.with(
        Map.of(
            "train_micro_batch_size_per_gpu",
            job.batch().micro(),
            "gradient_accumulation_steps",
            microBatches,
            "train_batch_size",
            (long) job.batch().micro() * microBatches * job.mesh().data()),
        job.ranks());
  }

  private Take take(TrainingJob played) {
    TaskGraph taskGraph = new TaskGraph();
    try (RankLocation location =
            DryRunDevice.location(played.ranks(), ranksPerNode, taskGraph).withCores(cores);
        RankTrainer trainer = DryRun.trainer(played, location)) {
      for (int step = 0; step < STEPS; step++) {
        trainer.step();
        taskGraph.stepEnded();
      }
      return new Take(taskGraph, trainer.engine().diagnostics().traffic());
    }
  }

  /** What a step sends, by the engine's own ledger. */
  public Traffic traffic() {
    Traffic few = shorter.traffic();
    Traffic more = longer.traffic();
    return new Traffic(
        few.perRankBytes() + repeats * (more.perRankBytes() - few.perRankBytes()),
        few.crossNodeBytes() + repeats * (more.crossNodeBytes() - few.crossNodeBytes()));
  }

  /** Simulates a step. An SM budget of "auto" becomes the fastest of those that a run tries. */
  public Prediction predict(Cluster cluster) {
    Network network = new Network(cluster, ranksPerNode);
    List<SmBudget.Fixed> budgets =
        job.resolved().prefetch().smBudget() instanceof SmBudget.Fixed fixed
            ? List.of(fixed)
            : SmBudget.Auto.CANDIDATES.stream()
                .map(each -> new SmBudget.Fixed(each, each))
                .toList();
    StepProfile step =
        budgets.stream()
            .map(budget -> simulate(Costs.of(job, network, budget)))
            .min(Comparator.comparingDouble(StepProfile::seconds))
            .orElseThrow();
    StepProfile alone =
        simulate(Costs.of(job, network, SmBudget.UNLIMITED).withFreeCommunication());
    return new Prediction(network, step, Math.min(1, alone.seconds() / step.seconds()));
  }

  private StepProfile simulate(Costs costs) {
    StepProfile step = Simulation.lastStep(shorter.taskGraph(), costs);
    return repeats == 0
        ? step
        : step.extended(Simulation.lastStep(longer.taskGraph(), costs), repeats);
  }
}
