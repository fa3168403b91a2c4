package io.zero4j.runtime.dry;

import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.ListedGraph;
import io.zero4j.runtime.device.Site;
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
  /** One rank, the first, of a world of any size. */
  public static Site site(int ranks, int ranksPerNode) {
    return new Site(
        new DryRunDevice(), new SilentCommunicator(Group.world(0, ranks)), ranksPerNode);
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
        ? HostMemory.allocate(bytes)
        : new Allocation(MemorySegment.NULL, false, () -> {});
  }

  @Override
  public long freeBytes() {
    return Long.MAX_VALUE;
  }

  @Override
  public Stream newStream(String name, boolean urgent) {
    return new Idle(name);
  }

  @Override
  public Event newEvent() {
    return new Idle("event");
  }

  @Override
  public Graph instantiate(Stream origin, List<Command> commands) {
    return new ListedGraph(List.of());
  }

  @Override
  public void close() {}

  private record Idle(String name) implements Stream, Event {
    @Override
    public void launch(Op op) {}

    @Override
    public void record(Event event) {}

    @Override
    public void await(Event event) {}

    @Override
    public void synchronize() {}

    @Override
    public void close() {}
  }
}
