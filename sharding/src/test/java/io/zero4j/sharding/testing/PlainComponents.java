package io.zero4j.sharding.testing;

import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.store.DeviceStore;
import io.zero4j.sharding.store.Store;
import java.time.Duration;

/** The simplest choice at every seam: the yardstick for the others. A test overrides its own. */
public class PlainComponents implements ComponentFactory {
  @Override
  public String describe() {
    return "the plain components";
  }

  @Override
  public Layout.Cut cut(int ranks) {
    return Layout.Cut.plain(ranks);
  }

  @Override
  public Schedule schedule(RankLocation location, Layout layout, MemoryArena arena) {
    return new InlineSchedule(location);
  }

  @Override
  public Exchange exchange(Wiring wiring) {
    return Exchange.plain(wiring);
  }

  @Override
  public Store store(Wiring wiring) {
    return new DeviceStore(wiring);
  }

  @Override
  public Duration timeout() {
    return Duration.ofMinutes(10);
  }

  @Override
  public int ranksOnHost() {
    return 1;
  }
}
