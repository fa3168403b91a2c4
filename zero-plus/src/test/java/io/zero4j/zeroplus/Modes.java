package io.zero4j.zeroplus;

import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.store.DeviceStore;
import io.zero4j.sharding.store.Store;
import io.zero4j.sharding.testing.PlainComponents;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.Optional;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/** Settings and trials for the tests. */
final class Modes {
  private Modes() {}

  static ZeroPlusSettings.Weights weights(boolean quantized, int secondaryGroup) {
    return new ZeroPlusSettings.Weights(quantized, false, secondaryGroup, false);
  }

  static ZeroPlusSettings gathering(int shardGroup, ZeroPlusSettings.Weights weights) {
    return new ZeroPlusSettings(shardGroup, 256, weights, Optional.empty(), Optional.empty());
  }

  static ZeroPlusSettings reducing(int shardGroup, int bits, ZeroPlusSettings.@Nullable Loco loco) {
    return new ZeroPlusSettings(
        shardGroup,
        256,
        ZeroPlusSettings.Weights.PLAIN,
        Optional.of(
            new ZeroPlusSettings.Gradients(
                bits, bits, OptionalLong.empty(), Optional.ofNullable(loco))),
        Optional.empty());
  }

  static Trial trial(Toy toy, int stage, int ranks, int ranksPerNode, ZeroPlusSettings settings) {
    ComponentFactory componentFactory =
        new PlainComponents() {
          @Override
          public Layout.Cut cut(int world) {
            return settings.cut(false);
          }

          @Override
          public Exchange exchange(Wiring wiring) {
            return ZeroPlusExchange.of(wiring, settings);
          }

          @Override
          public Store store(Wiring wiring) {
            Store store = new DeviceStore(wiring);
            return settings.weights().frozenQuantized()
                ? new QuantizedFrozenStore(wiring, settings, store)
                : store;
          }
        };
    return new Trial(toy, stage, ranks)
        .componentFactory(_ -> componentFactory)
        .location(location -> new RankLocation(location.device(), location.world(), ranksPerNode));
  }

  /** Rank 0's ledger of its second step. */
  static Traffic traffic(Trial trial) {
    return trial
        .onEngines(
            (engine, rank) -> {
              trial.step(engine, 0, rank);
              trial.step(engine, 1, rank);
              return engine.diagnostics().traffic();
            })
        .getFirst();
  }

  static Footprint footprint(Trial trial) {
    return trial.onEngines((engine, _) -> engine.diagnostics().footprint()).getFirst();
  }

  static float[] stored(Engine engine, Parameter parameter) {
    float[] all = new float[(int) parameter.elements()];
    engine.readWeights(
        parameter, (first, values) -> System.arraycopy(values, 0, all, (int) first, values.length));
    return all;
  }
}
