package io.zero4j.benchmarks.sweep;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;

/** What became of a run. */
public sealed interface RunResult permits Measurement, RunResult.Missed {
  /** Its columns in a table of results. */
  Map<String, Object> row();

  /** For a benchmark that cannot go on without the run. */
  default Measurement orThrow() {
    return switch (this) {
      case Measurement measurement -> measurement;
      case Missed(Status status, String reason) ->
          throw status == Status.FAILED
              ? new RunFailedException("a run failed: " + reason)
              : new BadInputException(reason);
    };
  }

  /** Why a run gave no figures. */
  enum Status {
    DOES_NOT_FIT,
    REFUSED,
    FAILED;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT).replace('_', ' ');
    }
  }

  /** A run that gave no figures. */
  record Missed(Status status, String reason) implements RunResult {
    @Override
    public Map<String, Object> row() {
      Map<String, Object> row = new LinkedHashMap<>(Map.of("status", status.toString()));
      row.put("reason", reason);
      return row;
    }
  }
}
