package io.zero4j.benchmarks.sweep;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.util.LinkedHashMap;
import java.util.Map;

/** What became of a run. */
public sealed interface Outcome permits Measurement, Outcome.Missed {
  /** Its columns in a table of results. */
  Map<String, Object> row();

  /** For a benchmark that cannot go on without the run. */
  default Measurement orThrow() {
    return switch (this) {
      case Measurement measurement -> measurement;
      case Missed(String status, String reason) ->
          throw status.equals("failed")
              ? new RunFailedException("a run failed: " + reason)
              : new BadInputException(reason);
    };
  }

  /**
   * A run that gave no figures.
   *
   * @param status "does not fit", "refused" or "failed"
   */
  record Missed(String status, String reason) implements Outcome {
    @Override
    public Map<String, Object> row() {
      Map<String, Object> row = new LinkedHashMap<>(Map.of("status", status));
      row.put("reason", reason);
      return row;
    }
  }
}
