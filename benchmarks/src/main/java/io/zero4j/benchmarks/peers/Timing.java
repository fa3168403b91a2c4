package io.zero4j.benchmarks.peers;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.OptionalDouble;

/**
 * One run of a row.
 *
 * @param entrant {@link #OURS}, {@link #WITHOUT}, {@link #BASELINE} or a {@link Variant}
 * @param software what ran, such as PyTorch's version and its attention
 * @param reservedBytes one rank's GPU memory less its context: PyTorch's peak reservation, or our
 *     arena
 * @param firstStepSeconds from the command to the end of the first step, where that is known
 * @param padding the share of a step's tokens that are not real
 */
record Timing(
    String entrant,
    String software,
    double stepMillis,
    long reservedBytes,
    OptionalDouble firstStepSeconds,
    double padding) {
  static final String OURS = "zero4j";
  static final String BASELINE = "baseline";
  static final long UNKNOWN_BYTES = 0;

  /** This build without the row's {@linkplain PeerJob#feature feature}. */
  static final String WITHOUT = "without";

  Timing(
      String entrant,
      String software,
      double stepMillis,
      long reservedBytes,
      OptionalDouble firstStepSeconds) {
    this(entrant, software, stepMillis, reservedBytes, firstStepSeconds, 0);
  }

  /** How many times its real tokens a second are another's. */
  double speedOver(Timing other) {
    return (1 - padding) / stepMillis / ((1 - other.padding) / other.stepMillis);
  }

  /** As a row of a table of results. */
  Map<String, Object> columns(PeerJob peerJob, int round) {
    Map<String, Object> columns = new LinkedHashMap<>();
    columns.put("row", peerJob.name());
    columns.put("round", round);
    columns.put("entrant", entrant);
    columns.put("software", software);
    columns.put("step_ms", stepMillis);
    if (reservedBytes != UNKNOWN_BYTES) {
      columns.put("reserved_bytes", reservedBytes);
    }
    columns.put("padding", padding);
    firstStepSeconds.ifPresent(seconds -> columns.put("first_step_s", seconds));
    return columns;
  }
}
