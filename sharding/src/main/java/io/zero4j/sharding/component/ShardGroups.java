package io.zero4j.sharding.component;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.device.Closer;
import io.zero4j.sharding.layout.Layout;
import java.util.HashMap;
import java.util.Map;

/** The ranks that one lane talks to. Stage 0 is the case of shard groups of one. */
public final class ShardGroups implements AutoCloseable {
  /**
   * A shard group as a grid, for collectives in two hops.
   *
   * @param within a run of consecutive ranks, such as a node's
   * @param across the ranks that have this one's place in each run
   */
  public record Grid(Communicator within, Communicator across) {}

  private final Closer splits = new Closer();
  private final Map<Integer, Grid> grids = new HashMap<>();
  private final Communicator world;
  private final Grid ofWorld;

  private ShardGroups(Communicator world, Layout layout) {
    this.world = world;
    this.ofWorld = cut(part(world, world.size() / layout.parts(), layout.parts()), layout.shards());
  }

  /**
   * Cuts the ranks that hold this one's part of a layout into shard groups. All ranks call this
   * together.
   */
  public static ShardGroups of(Communicator world, Layout layout) {
    return new ShardGroups(world, layout);
  }

  public Communicator world() {
    return world;
  }

  /** The nearest ranks that hold one copy of this one's part of the state between them. */
  public Communicator shard() {
    return ofWorld.within();
  }

  /** The ranks that hold the same shard as this one. */
  public Communicator replica() {
    return ofWorld.across();
  }

  /**
   * Cuts the shard group into runs of {@code runSize}. All ranks call this together, at the start.
   */
  public Grid grid(int runSize) {
    return grids.computeIfAbsent(runSize, _ -> cut(shard(), runSize));
  }

  private Grid cut(Communicator parent, int runSize) {
    return new Grid(part(parent, runSize, 1), part(parent, parent.size() / runSize, runSize));
  }

  private Communicator part(Communicator parent, int size, int stride) {
    if (size == parent.size()) {
      return parent;
    }
    if (size == 1) {
      return new SilentCommunicator(parent.group().part(size, stride));
    }
    Communicator part = parent.split(size, stride, Communicator.NO_BUDGET);
    splits.add(part::close);
    return part;
  }

  /** Closes the communicators that were split off. */
  @Override
  public void close() {
    splits.close();
  }
}
