package io.zero4j.prefetch;

import io.zero4j.prefetch.timing.Timeline;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.ExternalAccess;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;

/** One part of a step, captured as a graph. */
final class CapturedGraph implements AutoCloseable {
  private final StreamOrdering ordering;
  private final Graph graph;
  private final Op footprint;
  private final Timeline.Stamped stamped;

  /** Takes over the graph, and the events of the ordering that its commands came from. */
  CapturedGraph(StreamOrdering ordering, Timeline.Stamped stamped, Graph graph) {
    this.ordering = ordering;
    this.stamped = stamped;
    this.graph = graph;
    this.footprint = footprint(stamped.commands());
  }

  /** Launches the graph as if it were one op that touches all that its ops do. */
  void replay(StreamOrdering eager, Timeline timeline) {
    eager.issue(
        StreamOrdering.COMPUTE,
        footprint,
        () -> {
          timeline.expect(stamped);
          graph.launch();
        });
  }

  Optional<String> describe() {
    return graph.describe();
  }

  private static Op footprint(List<Command> commands) {
    List<Buffer> reads = new ArrayList<>();
    List<Buffer> writes = new ArrayList<>();
    for (Command command : commands) {
      if (command instanceof Command.Run run) {
        run.op()
            .declare((buffer, mode) -> (mode == Accesses.Mode.READ ? reads : writes).add(buffer));
      }
    }
    return new ExternalAccess("graph", merged(reads), merged(writes));
  }

  /**
   * Joins buffers that overlap or have only padding between them, so that a replay has few to look
   * up.
   */
  private static List<Buffer> merged(List<Buffer> buffers) {
    List<Buffer> merged = new ArrayList<>();
    buffers.stream()
        .collect(Collectors.groupingBy(Buffer::region))
        .forEach(
            (region, inRegion) -> {
              long start = -1;
              long end = -Allocator.ALIGNMENT_BYTES;
              for (Buffer buffer :
                  inRegion.stream()
                      .sorted(Comparator.comparingLong(Buffer::offsetBytes))
                      .toList()) {
                if (buffer.offsetBytes() - end >= Allocator.ALIGNMENT_BYTES) {
                  start = buffer.offsetBytes();
                } else {
                  merged.removeLast();
                }
                end = Math.max(end, buffer.offsetBytes() + buffer.bytes());
                merged.add(new Buffer(region, start, end - start, DataType.UINT8));
              }
            });
    return merged;
  }

  @Override
  public void close() {
    try (ordering) {
      graph.close();
    }
  }
}
