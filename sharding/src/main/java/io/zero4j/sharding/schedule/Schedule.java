package io.zero4j.sharding.schedule;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Stream;
import io.zero4j.sharding.layout.Layout;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Owns the streams and events of one rank, and decides where and when the ops of each lane run. */
public interface Schedule extends Lanes, AutoCloseable {
  /** The micro-batches of a step that issue different ops. A step of one has only the last. */
  enum Part {
    FIRST,
    MIDDLE,
    LAST
  }

  /** What the compute lane is busy with. */
  enum Phase {
    FORWARD,
    BACKWARD,
    STEP
  }

  /** The communicator over all ranks for the collectives of the gather or the reduce lane. */
  Communicator communicator(Lane lane);

  /** What foresees the uses of one layout's buckets. */
  default Lookahead lookahead(Layout layout) {
    return Lookahead.NONE;
  }

  /** Hears that the arena has its memory. */
  default void start() {}

  /**
   * Runs one part of a step of declared ops. The schedule may record what {@code body} issues, and
   * replay that in place of later calls with an equal {@code program}.
   */
  default void run(Object program, Part part, Runnable body) {
    body.run();
  }

  default void enter(Phase phase) {}

  /** Hears, at the same point on all ranks, that a whole step has been issued. */
  default void stepIssued() {}

  /** The compute lane's stream, for ordering a caller's own stream against it. */
  Stream computeStream();

  /** Blocks the host until everything issued is done. */
  void synchronize();

  /** What it decided at the start, in sentences for people. */
  default List<String> notes() {
    return List.of();
  }

  /** Figures for a run's summary: JSON values by name. */
  default Map<String, Object> report() {
    return Map.of("replayed", false);
  }

  /** This rank's events for a trace in Chrome's format, as JSON objects. */
  default List<String> traceEvents() {
    return List.of();
  }

  /** The captured step in Graphviz's language, if there is one and the device can print it. */
  default Optional<String> describeGraph() {
    return Optional.empty();
  }

  @Override
  void close();
}
