package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.report.ReportPage;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.Mode;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/**
 * Trains a job on its own data in each way of sending less, and tables the loss against the bytes.
 */
final class LossSweep {
  /** A run's loss is the mean over this share of its steps, the last. */
  private static final double TAIL = 0.2;

  private LossSweep() {}

  /** Checks, before anything is run, that the job has a loss to learn and bytes to save. */
  static void requireSuitable(TrainingJob job, int ranksPerNode) {
    if (job.config().job().data().format() == Job.Format.RANDOM) {
      throw new BadInputException(
          "--only loss needs a job on real data, such as examples/zero-plus-quality.json: random tokens teach nothing");
    }
    if (ranksPerNode == 1 || ranksPerNode >= job.ranks()) {
      throw new BadInputException(
          "--only loss needs several nodes of several ranks, such as --ranks 4 --set runtime.ranks_per_node=2");
    }
  }

  /** Writes the table "loss", and returns whether all runs ended well. */
  static boolean run(Runner runner, TrainingJob job, int ranksPerNode, Consumer<String> say) {
    Results results =
        new Results(
            runner.folder(),
            "loss",
            Map.of(
                "parameters", job.model().parameterCount(),
                "steps", job.config().job().train().steps(),
                "tokens_per_step", job.tokensPerStep(),
                "ranks", job.ranks(),
                "ranks_per_node", ranksPerNode));
    Mode hybrid = Mode.stage(3).hybrid(ranksPerNode);
    say.accept("%-30s %13s %8s".formatted("", "out of a node", "loss"));
    boolean ended = true;
    for (Mode mode :
        List.of(
            Mode.stage(3),
            Mode.stage(3).zeroPlus(ranksPerNode),
            hybrid.powerSgd(),
            hybrid.topK(),
            hybrid)) {
      RunResult outcome = runner.run(runner.point(mode.name(), mode.settings()));
      Map<String, Object> row = new LinkedHashMap<>(Map.of("point", mode.name()));
      row.putAll(outcome.row());
      if (outcome instanceof Measurement run) {
        List<Double> losses = run.losses();
        double loss =
            losses.subList((int) ((1 - TAIL) * losses.size()), losses.size()).stream()
                .collect(Collectors.averagingDouble(each -> each));
        row.put("loss", loss);
        say.accept(
            String.format(
                Locale.ROOT,
                "%-30s %13s %8.4f",
                mode.name(),
                Sizes.format(run.crossNodeBytes()),
                loss));
      } else {
        ended = false;
        say.accept("%-30s %s: %s".formatted(mode.name(), row.get("status"), row.get("reason")));
      }
      results.add(row);
      ReportPage.write(runner.folder());
    }
    return ended;
  }
}
