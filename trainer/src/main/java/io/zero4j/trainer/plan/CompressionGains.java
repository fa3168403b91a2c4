package io.zero4j.trainer.plan;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.zeroplus.compress.GradientCompression;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Says on which links gradient compression pays: the predicted step without and with it, as the
 * bandwidth between nodes varies and the rest of the cluster stays.
 *
 * @param links the slowest first
 */
public record CompressionGains(List<String> methods, List<LinkGains> links) {
  /** Compressed training needs more steps for the same loss, so a small gain is none. */
  private static final double LEAST_SPEEDUP = 1.5;

  private static final List<Double> GIGABITS = List.of(0.1, 1.0, 10.0, 100.0, 400.0);
  private static final String TYPE = "gradient_compression.type";

  /**
   * One bandwidth.
   *
   * @param gigabits a second, for each rank
   * @param speedups of a compressed step, for each method
   */
  public record LinkGains(double gigabits, double exactSeconds, List<Double> speedups) {}

  /**
   * For the job's own compression or, if it has none and {@code anyway} is set, for both methods
   * with a replica on each node. Empty on one node, and where the job cannot be replicated so.
   */
  public static Optional<CompressionGains> of(Plan plan, boolean anyway) {
    TrainingJob job = plan.job();
    Optional<GradientCompression> own = job.resolved().zeroPlus().compression();
    if (plan.ranksPerNode() >= job.ranks() || (own.isEmpty() && !anyway)) {
      return Optional.empty();
    }
    Map<String, Object> layout =
        own.isPresent()
            ? Map.of("zero_optimization.overlap_comm", job.resolved().prefetch().overlap())
            : Mode.replicated(plan.ranksPerNode()).settings();
    List<String> methods =
        own.map(
                each ->
                    List.of(
                        each.method() instanceof GradientCompression.LowRank ? "powersgd" : "topk"))
            .orElse(List.of("powersgd", "topk"));
    try {
      List<TrainingJob> jobs =
          Stream.concat(Stream.of("none"), methods.stream())
              .map(type -> variant(job, layout, type))
              .toList();
      return Optional.of(
          new CompressionGains(
              methods,
              GIGABITS.parallelStream()
                  .map(gigabits -> predict(jobs, plan.cluster(), gigabits))
                  .toList()));
    } catch (BadInputException refused) {
      // The comparison's row for that mode gives the reason.
      return Optional.empty();
    }
  }

  private static TrainingJob variant(TrainingJob job, Map<String, Object> layout, String type) {
    Map<String, Object> settings = new LinkedHashMap<>(layout);
    settings.put(TYPE, type);
    settings.put("gradient_compression.start_step", 1);
    return job.with(settings, job.ranks());
  }

  private static LinkGains predict(List<TrainingJob> jobs, Cluster cluster, double gigabits) {
    double bytes = gigabits * 1e9 / Byte.SIZE;
    Cluster linked = cluster.with(Figure.BETWEEN_BANDWIDTH, bytes);
    for (Transfer.Kind kind : Transfer.Kind.values()) {
      linked = linked.with(Figure.BETWEEN_BANDWIDTH, kind, bytes);
    }
    double exact = Plan.of(jobs.getFirst(), linked).seconds();
    List<Double> speedups = new ArrayList<>();
    for (TrainingJob job : jobs.subList(1, jobs.size())) {
      speedups.add(exact / Plan.of(job, linked).seconds());
    }
    return new LinkGains(gigabits, exact, speedups);
  }

  /** A JSON object for each link. */
  public List<Map<String, Object>> report() {
    List<Map<String, Object>> reports = new ArrayList<>();
    for (LinkGains link : links) {
      Map<String, Object> report = new LinkedHashMap<>();
      report.put("gigabits_per_rank", link.gigabits);
      report.put("predicted_exact_step_ms", 1e3 * link.exactSeconds);
      for (int i = 0; i < methods.size(); i++) {
        report.put("predicted_" + methods.get(i) + "_speedup", link.speedups.get(i));
      }
      reports.add(report);
    }
    return reports;
  }

  public String text() {
    Table table =
        new Table(
            Stream.concat(
                    Stream.of("Predicted, by link between nodes", "exact step"), methods.stream())
                .toArray(String[]::new));
    for (LinkGains link : links) {
      table.row(
          Stream.concat(
                  Stream.of("  " + name(link), Table.millis(link.exactSeconds)),
                  link.speedups.stream()
                      .map(speedup -> String.format(Locale.ROOT, "%.1f x", speedup)))
              .toArray());
    }
    StringBuilder text = new StringBuilder(table.toString());
    text.append(
        "Compression costs loss, so it pays where a step gets at least "
            + LEAST_SPEEDUP
            + " times as fast:\n");
    for (int i = 0; i < methods.size(); i++) {
      String where = "on none of these links";
      for (LinkGains link : links) {
        where = link.speedups.get(i) >= LEAST_SPEEDUP ? "on links of up to " + name(link) : where;
      }
      text.append("  " + TYPE + " " + methods.get(i) + " pays " + where + "\n");
    }
    return text.toString();
  }

  private static String name(LinkGains link) {
    return BigDecimal.valueOf(link.gigabits).stripTrailingZeros().toPlainString() + " Gb/s a rank";
  }
}
