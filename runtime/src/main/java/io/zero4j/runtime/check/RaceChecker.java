package io.zero4j.runtime.check;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.check.VectorClocks.Clock;
import io.zero4j.runtime.check.VectorClocks.Timeline;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Wraps a device and fails, as soon as it is issued, any op that conflicts with one on another
 * stream with no event between them. Graphs are held to CUDA's rules, which are stricter than the
 * CPU's.
 */
public final class RaceChecker implements Device {
  private final Device device;
  private final VectorClocks vectorClocks = new VectorClocks();

  public RaceChecker(Device device) {
    this.device = device;
  }

  @Override
  public Kind kind() {
    return device.kind();
  }

  @Override
  public String description() {
    return device.description();
  }

  @Override
  public Allocation allocate(Placement placement, long bytes) {
    return device.allocate(placement, bytes);
  }

  @Override
  public long freeBytes() {
    return device.freeBytes();
  }

  @Override
  public Stream newStream(String name, boolean urgent) {
    return new CheckedStream(device.newStream(name, urgent));
  }

  @Override
  public Event newEvent() {
    return new CheckedEvent(device.newEvent());
  }

  @Override
  public Graph instantiate(Stream origin, List<Command> commands) {
    List<Command> inner = new ArrayList<>();
    for (Command command : commands) {
      Stream stream = ((CheckedStream) command.stream()).inner;
      inner.add(
          switch (command) {
            case Command.Run run -> new Command.Run(stream, run.op());
            case Command.Signal signal ->
                new Command.Signal(stream, ((CheckedEvent) signal.event()).inner);
            case Command.Await await ->
                new Command.Await(stream, ((CheckedEvent) await.event()).inner);
          });
    }
    CheckedStream from = (CheckedStream) origin;
    return new CheckedGraph(from, List.copyOf(commands), device.instantiate(from.inner, inner));
  }

  @Override
  public void close() {
    device.close();
  }

  private final class CheckedEvent implements Event {
    private final Event inner;
    private Clock clock = new Clock();

    CheckedEvent(Event inner) {
      this.inner = inner;
    }

    @Override
    public void synchronize() {
      inner.synchronize();
      vectorClocks.host().learn(clock);
    }

    @Override
    public void close() {
      inner.close();
    }
  }

  private final class CheckedStream implements Stream {
    private final Stream inner;
    private final Timeline eager;

    /** A graph's branch is not ordered against the stream that it was captured from. */
    private final Timeline branch;

    CheckedStream(Stream inner) {
      this.inner = inner;
      this.eager = vectorClocks.newTimeline("stream " + inner.name());
      this.branch = vectorClocks.newTimeline("a graph's branch " + inner.name());
    }

    @Override
    public String name() {
      return inner.name();
    }

    @Override
    public void launch(Op op) {
      vectorClocks.run(eager, op);
      inner.launch(op);
    }

    @Override
    public void record(Event event) {
      CheckedEvent checked = (CheckedEvent) event;
      checked.clock = vectorClocks.snapshot(eager);
      inner.record(checked.inner);
    }

    @Override
    public void await(Event event) {
      CheckedEvent checked = (CheckedEvent) event;
      eager.clock().learn(checked.clock);
      inner.await(checked.inner);
    }

    @Override
    public void synchronize() {
      inner.synchronize();
      vectorClocks.host().learn(eager.clock());
    }

    @Override
    public void close() {
      inner.close();
    }
  }

  private final class CheckedGraph implements Graph {
    private final CheckedStream origin;
    private final List<Command> commands;
    private final Graph inner;

    CheckedGraph(CheckedStream origin, List<Command> commands, Graph inner) {
      this.origin = origin;
      this.commands = commands;
      this.inner = inner;
    }

    @Override
    public void launch() {
      Map<Event, Clock> recorded = new HashMap<>();
      Map<Stream, Timeline> forked = new HashMap<>(Map.of(origin, origin.eager));
      for (Command command : commands) {
        CheckedStream stream = (CheckedStream) command.stream();
        require(
            forked.containsKey(stream) || command instanceof Command.Await,
            stream,
            "does not begin with a wait");
        Timeline timeline = forked.computeIfAbsent(stream, _ -> stream.branch);
        switch (command) {
          case Command.Run run -> vectorClocks.run(timeline, run.op());
          case Command.Signal signal ->
              recorded.put(signal.event(), vectorClocks.snapshot(timeline));
          case Command.Await await -> {
            require(recorded.containsKey(await.event()), stream, "awaits an event from outside");
            timeline.clock().learn(Objects.requireNonNull(recorded.get(await.event())));
          }
        }
      }
      forked.forEach(
          (stream, branch) ->
              require(
                  origin.eager.clock().of(branch.id()) == branch.clock().of(branch.id()),
                  stream,
                  "is not joined"));
      inner.launch();
    }

    private static void require(boolean holds, Stream stream, String complaint) {
      if (!holds) {
        throw new RunFailedException("race: in a graph, stream " + stream.name() + " " + complaint);
      }
    }

    @Override
    public void close() {
      inner.close();
    }
  }
}
