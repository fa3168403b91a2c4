package io.zero4j.graph.compile;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Value;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.schedule.Lane;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;

/**
 * Moves the inputs of recomputed blocks to the host as soon as they are made, and back one block
 * before backward needs them, so that both copies run behind a block's compute.
 */
final class OffloadedInputs {
  private record Away(Value value, ForwardFrame frame, Buffer onHost) {}

  private final GraphWalk walk;
  private final Dag graph;

  /** The latest first. */
  private final Deque<Away> away = new ArrayDeque<>();

  private long earliestFetched = Long.MAX_VALUE;

  OffloadedInputs(GraphWalk walk, Dag graph) {
    this.walk = walk;
    this.graph = graph;
  }

  /** Hears that forward has made a value for the first time. */
  void made(Value value) {
    Buffer onHost = graph.offloaded().get(value);
    if (onHost != null && walk.frameOf(value) instanceof ForwardFrame frame) {
      walk.emitter.launch(value, Lane.COPY_OUT, new Copy(frame.output(), onHost));
      away.push(new Away(value, frame, onHost));
    }
  }

  /** Fetches what a segment needs to run again, and one value more. */
  void fetchFor(List<Value> segment) {
    long earliest =
        segment.stream()
            .flatMap(value -> value.inputs().stream())
            .filter(graph.offloaded()::containsKey)
            .mapToLong(Value::order)
            .min()
            .orElse(Long.MAX_VALUE);
    while (earliest < Long.MAX_VALUE && earliestFetched >= earliest && !away.isEmpty()) {
      fetchNext();
    }
  }

  void fetchNext() {
    Away next = away.poll();
    if (next != null) {
      Buffer fetched = next.frame.allocate("fetched output", next.value.shape());
      walk.emitter.launch(next.value, Lane.COPY_IN, new Copy(next.onHost, fetched));
      next.frame.setOutput(fetched);
      earliestFetched = next.value.order();
    }
  }
}
