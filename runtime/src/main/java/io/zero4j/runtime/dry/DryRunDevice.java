package io.zero4j.runtime.dry;

import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Op;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * Accepts every op and runs none. Its memory is endless and unreal, except for the little that the
 * host itself writes.
 */
public final class DryRunDevice implements Device {
  /** Hears what the host asks of the device, in order. */
  public interface Listener {
    Listener DEAF = new Listener() {};

    default void queued(Command command) {}

    /** The host blocks until the event is reached. */
    default void awaited(Event event) {}

    /** A graph is launched; see {@link Device#instantiate}. */
    default void replayed(Stream origin, List<Command> commands) {}
  }

  private final Listener listener;

  public DryRunDevice() {
    this(Listener.DEAF);
  }

  private DryRunDevice(Listener listener) {
    this.listener = listener;
  }

  /** One rank, the first, of a world of any size. */
  public static RankLocation location(int ranks, int ranksPerNode) {
    return location(ranks, ranksPerNode, Listener.DEAF);
  }

  /** The same, with someone listening. */
  public static RankLocation location(int ranks, int ranksPerNode, Listener listener) {
    return new RankLocation(
        new DryRunDevice(listener), new SilentCommunicator(Group.world(0, ranks)), ranksPerNode);
  }

  @Override
  public Kind kind() {
    return Kind.DRY_RUN;
  }

  @Override
  public String description() {
    return "a dry run";
  }

  @Override
  public Allocation allocate(Placement placement, long bytes) {
    return placement == Placement.STAGING
        ? LazyMemory.allocate(bytes)
        : new Allocation(MemorySegment.NULL, false, () -> {});
  }

  @Override
  public long freeBytes() {
    return Long.MAX_VALUE;
  }

  @Override
  public Stream newStream(String name, boolean urgent) {
    return new IdleStream(name);
  }

  @Override
  public Event newEvent() {
    return new IdleEvent();
  }

  @Override
  public Graph instantiate(Stream origin, List<Command> commands) {
    return new Graph() {
      @Override
      public void launch() {
        listener.replayed(origin, commands);
      }

      @Override
      public void close() {}
    };
  }

  @Override
  public void close() {}

  private final class IdleStream implements Stream {
    private final String name;

    IdleStream(String name) {
      this.name = name;
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public void launch(Op op) {
      listener.queued(new Command.Run(this, op));
    }

    @Override
    public void record(Event event) {
      listener.queued(new Command.Signal(this, event));
    }

    @Override
    public void await(Event event) {
      listener.queued(new Command.Await(this, event));
    }

    @Override
    public void synchronize() {
      Event tail = new IdleEvent();
      record(tail);
      tail.synchronize();
    }

    @Override
    public void close() {}
  }

  private final class IdleEvent implements Event {
    @Override
    public void synchronize() {
      listener.awaited(this);
    }

    @Override
    public void close() {}
  }
}
