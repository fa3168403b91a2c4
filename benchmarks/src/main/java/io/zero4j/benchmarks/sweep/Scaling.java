package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.report.Results;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.Mode;
import io.zero4j.trainer.plan.Plan;
import io.zero4j.trainer.plan.cluster.Cluster;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The planner's scaling efficiency for a job on more and more GPUs, each with the same batch. */
final class Scaling {
  private static final List<Integer> NODES = List.of(1, 2, 8, 32, 128);
  private static final List<String> MODES =
      List.of("stage 3", "stage 3, hybrid", "stage 3, ZeRO++");

  private Scaling() {}

  /** Writes the table "scaling". */
  static void predict(TrainingJob job, List<Cluster> clusters, Path folder) {
    Results results =
        new Results(
            folder,
            "scaling",
            Map.of(
                "parameters",
                job.model().parameterCount(),
                "tokens_per_rank",
                job.tokensPerStep() / job.ranks()));
    for (Cluster cluster : clusters) {
      int perNode = cluster.ranksPerNode(8);
      for (int nodes : NODES) {
        for (Mode mode : Mode.all(nodes * perNode, perNode, folder)) {
          if (MODES.contains(mode.name())) {
            results.add(row(job, cluster, mode, nodes * perNode, perNode));
          }
        }
      }
    }
  }

  private static Map<String, Object> row(
      TrainingJob job, Cluster cluster, Mode mode, int ranks, int perNode) {
    Map<String, Object> settings = new LinkedHashMap<>(mode.settings());
    settings.putAll(SweepPoints.batch(job.batch().micro(), job.batch().accumulation(), ranks));
    settings.put("runtime.ranks_per_node", perNode);
    Plan plan =
        Plan.of(
            TrainingJob.of(job.with(settings, ranks).config(), ranks, cluster.isGpu()), cluster);
    Map<String, Object> row = new LinkedHashMap<>(Map.of("cluster", cluster.name()));
    row.put("mode", mode.name());
    row.put("ranks", ranks);
    row.put("fits", plan.shortfall().isEmpty());
    row.put("predicted_step_ms", 1e3 * plan.seconds());
    row.put("predicted_scaling_efficiency", plan.prediction().scalingEfficiency());
    return row;
  }
}
