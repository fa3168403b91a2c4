package io.zero4j.prefetch;

import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Function;

/**
 * Stands between a schedule and its device, and sees or changes every command, those of graphs
 * included.
 */
final class Meddler implements Device {
  private final Device device;
  private final Function<Command, List<Command>> change;
  private final List<String> calls;

  /** Logs allocations, host waits and graph launches to {@code calls}. */
  private Meddler(Device device, Function<Command, List<Command>> change, List<String> calls) {
    this.device = device;
    this.change = change;
    this.calls = calls;
  }

  static RankLocation around(
      RankLocation location, Function<Command, List<Command>> change, List<String> calls) {
    return new RankLocation(
        new Meddler(location.device(), change, calls), location.world(), location.ranksPerNode());
  }

  static RankLocation around(RankLocation location, Function<Command, List<Command>> change) {
    return around(location, change, new ArrayList<>());
  }

  /** An op that touches nothing, and runs {@code body}. */
  record Aside(Runnable body) implements HostOp {
    @Override
    public void declare(Accesses accesses) {}

    @Override
    public void run(Workers workers) {
      body.run();
    }
  }

  private record WatchedEvent(Event inner, List<String> calls) implements Event {
    @Override
    public void synchronize() {
      calls.add("host wait");
      inner.synchronize();
    }

    @Override
    public void close() {
      inner.close();
    }
  }

  private record WatchedStream(Stream inner, Meddler owner) implements Stream {
    @Override
    public String name() {
      return inner.name();
    }

    @Override
    public void launch(Op op) {
      owner.calls.add(op.name());
      owner.pass(new Command.Run(this, op)).forEach(Command::issue);
    }

    @Override
    public void record(Event event) {
      owner.pass(new Command.Signal(this, event)).forEach(Command::issue);
    }

    @Override
    public void await(Event event) {
      owner.pass(new Command.Await(this, event)).forEach(Command::issue);
    }

    @Override
    public void synchronize() {
      owner.calls.add("host wait");
      inner.synchronize();
    }

    @Override
    public void close() {
      inner.close();
    }
  }

  private List<Command> pass(Command command) {
    Stream stream = ((WatchedStream) command.stream()).inner;
    return change.apply(
        switch (command) {
          case Command.Run run -> new Command.Run(stream, run.op());
          case Command.Signal signal ->
              new Command.Signal(stream, ((WatchedEvent) signal.event()).inner);
          case Command.Await await ->
              new Command.Await(stream, ((WatchedEvent) await.event()).inner);
        });
  }

  @Override
  public Graph instantiate(Stream origin, List<Command> commands) {
    calls.add("capture");
    Graph graph =
        device.instantiate(
            ((WatchedStream) origin).inner,
            commands.stream().flatMap(each -> pass(each).stream()).toList());
    return new Graph() {
      @Override
      public void launch() {
        calls.add("replay");
        graph.launch();
      }

      @Override
      public void close() {
        calls.add("graph closed");
        graph.close();
      }
    };
  }

  @Override
  public Stream newStream(String name, boolean urgent) {
    return new WatchedStream(device.newStream(name, urgent), this);
  }

  @Override
  public Event newEvent() {
    return new WatchedEvent(device.newEvent(), calls);
  }

  @Override
  public Allocation allocate(Placement placement, long bytes) {
    calls.add("allocation");
    return device.allocate(placement, bytes);
  }

  @Override
  public OptionalInt multiprocessors() {
    return OptionalInt.of(132);
  }

  @Override
  public long freeBytes() {
    return device.freeBytes();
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
  public void close() {
    device.close();
  }
}
