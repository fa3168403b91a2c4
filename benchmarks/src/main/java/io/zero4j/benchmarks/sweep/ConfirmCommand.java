package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.benchmarks.report.TimingStatistics;
import io.zero4j.trainer.JobFiles;
import io.zero4j.trainer.output.Table;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j bench confirm}. The two sides take turns, so that a drift hits both alike. */
@Command(
    name = "confirm",
    description = "Trains a job with and without some settings, and says which is faster.",
    footer = {"  zero4j bench confirm job.json --ranks 8 --try runtime.sm_budget=8"})
public final class ConfirmCommand extends Benchmark {
  private static final int ROUNDS = 2;

  @Mixin private JobFiles files = new JobFiles();

  @Option(
      names = "--try",
      required = true,
      paramLabel = "KEY=VALUE",
      description = "Sets a dotted key for one side, over --set, which holds for both.")
  private Map<String, String> tried = new LinkedHashMap<>();

  @Mixin private RunOptions options = new RunOptions();

  @Override
  public Integer call() {
    Runner runner = options.runner("confirm", 2, new Runner.Steps(20, 15));
    runner.startFrom(files);
    List<Runner.Point> sides =
        List.of(
            runner.point("as it is", Map.of()),
            runner.point("as tried", new LinkedHashMap<>(tried)));
    sides.forEach(runner::job);
    Results results = new Results(runner.folder(), "confirm", Map.of("tried", tried));
    List<List<Double>> seconds = List.of(new ArrayList<>(), new ArrayList<>());
    for (int turn = 0; turn < ROUNDS * sides.size(); turn++) {
      Runner.Point side = sides.get(turn % sides.size());
      Measurement run = runner.run(side).orThrow();
      Map<String, Object> row = new LinkedHashMap<>(Map.of("side", side.name()));
      row.putAll(run.row());
      results.add(row);
      // For each token, since a tried setting may change the batch.
      run.stepSeconds()
          .forEach(step -> seconds.get(sides.indexOf(side)).add(step / run.job().tokensPerStep()));
    }
    List<TimingStatistics> spreads =
        seconds.stream()
            .map(
                each ->
                    TimingStatistics.of(each.stream().mapToDouble(Double::doubleValue).toArray()))
            .toList();
    Table table = new Table("Tokens a second", "median", "lower quartile", "upper quartile");
    for (int side = 0; side < sides.size(); side++) {
      TimingStatistics spread = spreads.get(side);
      table.row(
          sides.get(side).name(),
          Math.round(1 / spread.median()),
          Math.round(1 / spread.upperQuartile()),
          Math.round(1 / spread.lowerQuartile()));
    }
    say(table + verdict(spreads.getFirst(), spreads.getLast()));
    return 0;
  }

  static String verdict(TimingStatistics before, TimingStatistics after) {
    if (!before.isClearOf(after)) {
      return "Not confirmed: the difference is within the spread.";
    }
    double gain = before.median() / after.median() - 1;
    return String.format(
        Locale.ROOT,
        gain > 0 ? "Confirmed: %.1f%% faster." : "Not confirmed: %.1f%% slower.",
        100 * Math.abs(gain));
  }
}
