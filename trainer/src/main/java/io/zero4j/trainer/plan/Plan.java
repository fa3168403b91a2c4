package io.zero4j.trainer.plan;

import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.DryRun;
import io.zero4j.trainer.job.Summary;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.time.Prediction;
import io.zero4j.trainer.plan.time.Rehearsal;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * One rank of a job on a cluster. Memory and traffic are exact; time is a prediction.
 *
 * @param notes see {@link DryRun#notes}
 */
public record Plan(
    TrainingJob job,
    Cluster cluster,
    Footprint footprint,
    List<String> notes,
    Traffic traffic,
    Prediction prediction) {

  /**
   * Plans a job, without its data and without allocating its tensors.
   *
   * @throws BadInputException if the model or the engine refuses it
   */
  public static Plan of(TrainingJob job, Cluster cluster) {
    int ranksPerNode = ranksPerNode(job, cluster);
    DryRun laidOut = DryRun.of(job, ranksPerNode);
    Rehearsal rehearsal = new Rehearsal(job, ranksPerNode);
    return new Plan(
        job,
        cluster,
        laidOut.footprint(),
        laidOut.notes(),
        rehearsal.traffic(),
        rehearsal.predict(cluster));
  }

  /** A job's {@link #shortfall()}, which is much quicker to tell than the rest of its plan. */
  static Optional<String> shortfallOf(TrainingJob job, Cluster cluster) {
    return shortfall(job, cluster, DryRun.of(job, ranksPerNode(job, cluster)).footprint());
  }

  static int ranksPerNode(TrainingJob job, Cluster cluster) {
    return job.resolved().ranksPerNode().orElse(cluster.ranksPerNode(job.ranks()));
  }

  public int ranksPerNode() {
    return ranksPerNode(job, cluster);
  }

  /** The same job on the same cluster, with some keys set as {@code --set} would. */
  public Plan with(Map<String, ?> settings) {
    return of(job.with(settings, job.ranks()), cluster);
  }

  /** What the driver would show: the job's memory, and that of the context and the libraries. */
  public long deviceBytesInAll() {
    return footprint.deviceBytes() + cluster.fixedBytes(job.ranks());
  }

  /** Why the job does not fit; empty if it does. */
  public Optional<String> shortfall() {
    return shortfall(job, cluster, footprint);
  }

  private static Optional<String> shortfall(TrainingJob job, Cluster cluster, Footprint footprint) {
    long onDevice =
        (cluster.isGpu() ? footprint.deviceBytes() : footprint.takenFromHost(false))
            + cluster.fixedBytes(job.ranks());
    if (onDevice > cluster.get(Figure.MEMORY)) {
      return Optional.of(lack("a rank", onDevice, cluster.get(Figure.MEMORY)));
    }
    long onHost = hostBytesOfNode(job, cluster, footprint);
    return onHost > cluster.get(Figure.HOST_MEMORY)
        ? Optional.of(lack("a node's host", onHost, cluster.get(Figure.HOST_MEMORY)))
        : Optional.empty();
  }

  long hostBytesOfNode() {
    return hostBytesOfNode(job, cluster, footprint);
  }

  private static long hostBytesOfNode(TrainingJob job, Cluster cluster, Footprint footprint) {
    return footprint.takenFromHost(cluster.isGpu()) * ranksPerNode(job, cluster);
  }

  private static String lack(String who, long neededBytes, double presentBytes) {
    return who
        + " needs "
        + Sizes.format(neededBytes)
        + " and has "
        + Sizes.format((long) presentBytes);
  }

  public double seconds() {
    return prediction.step().seconds();
  }

  /** The figures of a run's summary that are known beforehand, and more: JSON values by name. */
  public Map<String, Object> report() {
    Map<String, Object> report = Summary.figures(job, footprint, traffic);
    report.put("ranks_per_node", ranksPerNode());
    report.put("fixed_device_bytes", cluster.fixedBytes(job.ranks()));
    Snapshot.of(job).ifPresent(each -> report.put("checkpoint_bytes_per_rank", each.shareBytes()));
    report.put("fits", shortfall().isEmpty());
    report.put("predicted", prediction.report());
    return report;
  }
}
