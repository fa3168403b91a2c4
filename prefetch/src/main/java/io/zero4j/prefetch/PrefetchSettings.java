package io.zero4j.prefetch;

import io.zero4j.runtime.comm.Transfer;
import java.util.Set;

/**
 * Everything that decides when work runs. None of it changes a result.
 *
 * @param overlap whether reductions run behind backward, and at stages 1 and 2 gathers behind
 *     forward; on a lone rank, whether ops run aside
 * @param prefetchElements how much stage 3 gathers ahead; any positive size is at least one bucket
 * @param trace whether every op is timed for a trace
 * @param breakdown whether forward, backward and the step's end are timed
 */
public record PrefetchSettings(
    boolean overlap,
    long prefetchElements,
    Graphs graphs,
    SmBudget smBudget,
    boolean trace,
    boolean breakdown,
    CommsLog commsLog) {
  /** Whether steps are captured and replayed. */
  public enum Graphs {
    OFF,
    /** Where they can be; otherwise the log says why not. */
    AUTO,
    /** A step that cannot be captured is refused. */
    ON
  }

  /**
   * DeepSpeed's {@code comms_logger}.
   *
   * @param verbose whether each call is logged, beside the table at the end
   * @param kinds the collectives to report; none when the logger is off
   */
  public record CommsLog(boolean verbose, Set<Transfer.Kind> kinds) {
    public static final CommsLog OFF = new CommsLog(false, Set.of());
  }
}
