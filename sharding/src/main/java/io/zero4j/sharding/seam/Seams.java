package io.zero4j.sharding.seam;

import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.exchange.PlainExchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.InlineSchedule;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.store.DeviceStore;
import io.zero4j.sharding.store.Store;
import java.time.Duration;

/** Chooses an engine's schedule, exchange and store. Each reserves its memory when it is made. */
public interface Seams {
  Seams PLAIN = new Seams() {};

  /** The settings behind these choices, which all ranks must share. */
  default String describe() {
    return "the plain seams";
  }

  /** How many consecutive ranks share one copy of the state. It divides {@code ranks}. */
  default int shardGroupSize(int ranks) {
    return ranks;
  }

  /** Whether the store keeps weights off the device, so that even a lone rank holds few at once. */
  default boolean movesWeights() {
    return false;
  }

  default Schedule schedule(Site site, Layout layout, MemoryArena arena) {
    return new InlineSchedule(site);
  }

  default Exchange exchange(Wiring wiring) {
    return new PlainExchange(wiring);
  }

  default Store store(Wiring wiring) {
    return new DeviceStore(wiring);
  }

  /** The longest wait for a peer outside a collective. */
  default Duration timeout() {
    return Duration.ofMinutes(10);
  }

  /** How many ranks really share this one's host. */
  default int ranksOnHost() {
    return 1;
  }
}
