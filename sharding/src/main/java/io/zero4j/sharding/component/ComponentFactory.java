package io.zero4j.sharding.component;

import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.store.Store;
import java.time.Duration;

/** Chooses an engine's schedule, exchange and store. Each reserves its memory when it is made. */
public interface ComponentFactory {
  /** The settings behind these choices, which all ranks must share. */
  String describe();

  /** How the state is cut in a world of {@code ranks}. */
  Layout.Cut cut(int ranks);

  /** How a world of {@code ranks} divides the model's work. */
  default Mesh mesh(int ranks) {
    return Mesh.of(ranks);
  }

  /** For the largest of the layouts. */
  Schedule schedule(RankLocation location, Layout layout, MemoryArena arena);

  Exchange exchange(Wiring wiring);

  Store store(Wiring wiring);

  /** The longest wait for a peer outside a collective, or for a disk. */
  Duration timeout();

  /** How many ranks really share this one's host. */
  int ranksOnHost();
}
