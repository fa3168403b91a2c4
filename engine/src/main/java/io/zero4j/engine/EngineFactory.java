package io.zero4j.engine;

import io.zero4j.config.ResolvedConfig;
import io.zero4j.graph.compile.Fp8Mode;
import io.zero4j.offload.OffloadSettings;
import io.zero4j.offload.OffloadStore;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.prefetch.StreamSchedule;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.store.DeviceStore;
import io.zero4j.sharding.store.Store;
import io.zero4j.zeroplus.QuantizedFrozenStore;
import io.zero4j.zeroplus.ZeroPlusExchange;
import io.zero4j.zeroplus.ZeroPlusSettings;
import java.time.Duration;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/**
 * Chooses the schedule, the exchange and the store that a config asks for.
 *
 * @param ranksOnHost how many ranks really share this one's memory and disk
 */
@Internal
public record EngineFactory(
    ShardingSettings sharding,
    PrefetchSettings prefetch,
    ZeroPlusSettings zeroPlus,
    OffloadSettings offload,
    Fp8Mode fp8,
    boolean offloadsActivations,
    Mesh grid,
    int ranksOnHost,
    Duration timeout)
    implements ComponentFactory {
  /**
   * Opens an engine with the config's optimizer; the other arguments are those of {@link
   * Engine#open}.
   */
  public static Engine open(
      RankLocation location,
      List<Unit> units,
      ResolvedConfig config,
      MemoryArena arena,
      double expectedWeight) {
    return open(location, units, config, config.sharding(), arena, expectedWeight);
  }

  /** The same with other sharding settings, such as a caller's own optimizer. */
  public static Engine open(
      RankLocation location,
      List<Unit> units,
      ResolvedConfig config,
      ShardingSettings sharding,
      MemoryArena arena,
      double expectedWeight) {
    ZeroPlusSettings.Weights weights = config.zeroPlus().weights();
    if ((weights.quantized() || weights.frozenQuantized())
        && units.stream()
            .flatMap(unit -> unit.parameters().stream())
            .anyMatch(Parameter::isEncoded)) {
      throw new BadInputException(
          "the base is in 4 bits already, and cannot be rounded to int8: switch off zero_quantized_weights and zero_quantized_nontrainable_weights");
    }
    location.world().limitWaitsTo(config.timeout());
    RankLocation placed =
        location.withRanksPerNode(config.ranksPerNode().orElse(location.ranksPerNode()));
    if (placed.ranksPerNode() % config.mesh().tensor() != 0) {
      throw new BadInputException(
          "tensor_parallel.autotp_size is %d, and a tensor group must lie within a node of %d rank(s): choose a size that divides that"
              .formatted(config.mesh().tensor(), placed.ranksPerNode()));
    }
    return Engine.open(
        placed,
        units,
        sharding,
        new EngineFactory(
            sharding,
            config.prefetch(),
            config.zeroPlus(),
            config.offload(),
            config.fp8(),
            config.activations().offloadsInputs(),
            config.mesh(),
            location.ranksPerNode(),
            config.timeout()),
        arena,
        expectedWeight);
  }

  @Override
  public String describe() {
    return grid + "\n" + prefetch + "\n" + zeroPlus + "\n" + offload + "\nFP8: " + fp8;
  }

  @Override
  public Layout.Cut cut(int ranks) {
    return zeroPlus.cut(offload.weights().offloaded());
  }

  @Override
  public Mesh mesh(int ranks) {
    return grid;
  }

  @Override
  public Exchange exchange(Wiring wiring) {
    return ZeroPlusExchange.of(wiring, zeroPlus, fp8 != Fp8Mode.OFF);
  }

  @Override
  public Store store(Wiring wiring) {
    Store store =
        offload.isOn() ? new OffloadStore(wiring, offload, ranksOnHost) : new DeviceStore(wiring);
    return zeroPlus.weights().frozenQuantized()
        ? new QuantizedFrozenStore(wiring, zeroPlus, store)
        : store;
  }

  @Override
  public Schedule schedule(RankLocation location, Layout layout, MemoryArena arena) {
    Set<Lane> lanes = EnumSet.noneOf(Lane.class);
    lanes.addAll(offload.lanes());
    if (offloadsActivations) {
      lanes.add(Lane.COPY_OUT);
    }
    return new StreamSchedule(location, layout, arena, sharding, prefetch, lanes);
  }
}
