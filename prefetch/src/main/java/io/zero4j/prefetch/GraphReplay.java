package io.zero4j.prefetch;

import io.zero4j.prefetch.timing.Timeline;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.ListedGraph;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs a program's first step eagerly, which connects communicators and teaches the look-ahead,
 * captures its second, and replays that from then on.
 */
final class GraphReplay implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(GraphReplay.class);

  private final Device device;
  private final boolean hasPeers;
  private final List<Stream> streams;
  private final Timeline timeline;
  private final PrefetchSettings.Graphs mode;
  private final StreamOrdering eager;
  private final Map<Schedule.Part, CapturedGraph> graphs = new EnumMap<>(Schedule.Part.class);

  private StreamOrdering current;
  private Consumer<Command> out;
  private @Nullable Object program;
  private boolean warmedUp;
  private boolean replayed;
  private boolean refused;

  GraphReplay(
      RankLocation location,
      List<Stream> streams,
      Timeline timeline,
      PrefetchSettings.Graphs mode) {
    this.device = location.device();
    this.hasPeers = location.world().size() > 1;
    this.streams = streams;
    this.timeline = timeline;
    this.mode = mode;
    this.out = timeline::issue;
    this.eager = new StreamOrdering(device, streams, false, out);
    this.current = eager;
  }

  /** Issues an op, or adds it to the graph that is being captured. */
  void issue(int stream, Op op) {
    current.issue(stream, op);
  }

  void enter(Schedule.Phase phase) {
    timeline.marker(phase).ifPresent(out);
  }

  void awaitOnHost(Buffer buffer) {
    eagerOnly().awaitOnHost(buffer);
  }

  void synchronize() {
    eagerOnly().synchronize();
  }

  private StreamOrdering eagerOnly() {
    if (current != eager) {
      throw new BadInputException(
          "a step that waits on the host cannot be captured: set runtime.graphs to false");
    }
    return eager;
  }

  void run(Object next, Schedule.Part part, Runnable body) {
    if (!next.equals(program)) {
      forget();
      program = next;
    }
    if (!warmedUp || mode == PrefetchSettings.Graphs.OFF) {
      body.run();
      warmedUp = part == Schedule.Part.LAST;
      return;
    }
    graphs.computeIfAbsent(part, _ -> capture(body)).replay(eager, timeline);
    replayed = !refused;
  }

  private CapturedGraph capture(Runnable body) {
    List<Command> commands = new ArrayList<>();
    StreamOrdering ordering = new StreamOrdering(device, streams, true, commands::add);
    current = ordering;
    out = commands::add;
    try {
      body.run();
      ordering.join();
      Timeline.Stamped stamped = timeline.stamp(commands);
      return new CapturedGraph(ordering, stamped, instantiate(stamped.commands()));
    } catch (RuntimeException failure) {
      ordering.close();
      throw failure;
    } finally {
      current = eager;
      out = timeline::issue;
    }
  }

  private Graph instantiate(List<Command> commands) {
    try {
      return device.instantiate(streams.get(StreamOrdering.COMPUTE), commands);
    } catch (RunFailedException failure) {
      // NCCL forbids that one rank launches a collective which its peers replay.
      if (mode == PrefetchSettings.Graphs.ON || hasPeers) {
        throw new RunFailedException(
            "the step cannot be captured ("
                + failure.getMessage()
                + "): set runtime.graphs to false",
            failure);
      }
      LOG.warn(
          "The step cannot be captured, so its ops are launched one by one: {}",
          failure.getMessage());
      refused = true;
      return new ListedGraph(commands);
    }
  }

  /** Whether any step has run as a graph. */
  boolean replayed() {
    return replayed;
  }

  /** The graph of a step's last part, where the device can print it. */
  Optional<String> describe() {
    return Optional.ofNullable(graphs.get(Schedule.Part.LAST)).flatMap(CapturedGraph::describe);
  }

  /** Waits for the graphs and drops them, between steps. The next step is eager again. */
  void forget() {
    if (!graphs.isEmpty()) {
      synchronize();
    }
    dropGraphs();
    warmedUp = false;
  }

  private void dropGraphs() {
    graphs.values().forEach(CapturedGraph::close);
    graphs.clear();
  }

  /** Frees graphs and events. The streams must have ended. */
  @Override
  public void close() {
    try (eager) {
      dropGraphs();
    }
  }
}
