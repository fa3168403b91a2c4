package io.zero4j.sharding.seam;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.SilentCommunicator;
import java.util.List;

/**
 * The ranks that one lane talks to. Stage 0 is the case of shard groups of one.
 *
 * @param shard consecutive ranks that hold one copy of the state between them
 * @param replica the ranks that hold the same shard as this one
 */
public record Groups(Communicator world, Communicator shard, Communicator replica)
    implements AutoCloseable {
  /** Cuts a world into shard groups. All ranks call this together. */
  public static Groups of(Communicator world, int shards) {
    return new Groups(world, part(world, shards, 1), part(world, world.size() / shards, shards));
  }

  private static Communicator part(Communicator world, int size, int stride) {
    if (size == world.size()) {
      return world;
    }
    return size == 1
        ? new SilentCommunicator(world.group().part(size, stride))
        : world.split(size, stride, Communicator.NO_BUDGET);
  }

  /** Closes the communicators that were split off. */
  @Override
  public void close() {
    for (Communicator part : List.of(shard, replica)) {
      if (part.size() < world.size()) {
        part.close();
      }
    }
  }
}
