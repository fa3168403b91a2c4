package io.zero4j.sharding.component;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.settings.ShardingSettings;

/**
 * What the parts of an engine are built on.
 *
 * @param gather the groups for collectives on {@link Lane#GATHER}
 * @param reduce the groups for collectives on {@link Lane#REDUCE}
 */
public record Wiring(
    RankLocation location,
    ShardingSettings settings,
    Layout layout,
    MemoryArena arena,
    Lanes lanes,
    ShardGroups gather,
    ShardGroups reduce) {
  public Precision precision() {
    return settings.precision();
  }

  /** Which shard of every segment this rank holds. */
  public int shardIndex() {
    return gather.shard().rank();
  }

  /** Whether every micro-batch is reduced, so that only a shard of the gradients lasts. */
  public boolean shardsGradients() {
    return settings.stage() >= 2 && layout.shards() > 1;
  }

  /** Where buffers that collectives touch belong. */
  public Placement wirePlacement() {
    return location.world().size() > 1 ? Placement.COLLECTIVE : Placement.DEVICE;
  }

  /** Reserves a buffer that collectives touch. */
  public Buffer reserveOnWire(Category category, DataType type, long elements) {
    return arena.reserve(wirePlacement(), category, type, elements);
  }
}
