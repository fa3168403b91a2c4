package io.zero4j.engine;

import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Function;

/** Trials whose state is offloaded as a config says, in many small tiles. */
final class Offloaded {
  private Offloaded() {}

  /** Odd sizes, one far above a tile, a tied unit, frozen weights and two parameter groups. */
  static Toy toy() {
    ParameterGroup slow = ParameterGroup.DEFAULT.withRateFactor(0.5).withWeightDecay(0);
    return new Toy(
        List.of(
            Toy.unit("tied", Toy.parameter("e", 2100)).withBackwardUses(2),
            Toy.unit("large", Toy.parameter("w1", 8999), Toy.parameter("b1", 67).inGroup(slow)),
            Toy.unit("tiny", Toy.parameter("w2", 1)),
            Toy.unit("part frozen", Toy.parameter("w3", 129), Toy.parameter("f3", 2100).frozen()),
            Toy.unit("frozen", Toy.parameter("f4", 300).frozen()),
            Toy.unit("last", Toy.parameter("w5", 1000).inGroup(slow), Toy.parameter("v5", 500))),
        List.of(0, 1, 2, 3, 4, 5, 0));
  }

  /** A trial with everything on the device, and a rate that changes. */
  static Trial plain(int stage, int ranks) {
    return new Trial(toy(), stage, ranks)
        .clipNorm(0.05)
        .optimizer(
            new Adam(0.9, 0.95, 1e-8, true, true),
            new LearningRateSchedule.Warmup(0.001, 0.01, new LearningRateSchedule.Ramp(4, true)),
            0.1);
  }

  /**
   * Offloads a trial's state from now on.
   *
   * @param optimizer the inside of the {@code offload_optimizer} block
   * @param param the inside of the {@code offload_param} block
   */
  static Trial to(
      Trial trial, int ranks, String optimizer, String param, Path folder, String... more) {
    return trial.componentFactory(componentFactory(trial, ranks, optimizer, param, folder, more));
  }

  static Function<ShardingSettings, ComponentFactory> componentFactory(
      Trial trial, int ranks, String optimizer, String param, Path folder, String... more) {
    String text =
        """
        zero_optimization: {stage: %d, sub_group_size: 1, %s
          offload_optimizer: {nvme_path: "%s", %s}
          offload_param: {nvme_path: "%3$s", %s}}
        aio: {block_size: 5000}
        """
            .formatted(trial.settings().stage(), String.join(" ", more), folder, optimizer, param);
    ResolvedConfig config = ZeroConfig.parse(text).resolve(Context.library(ranks, false));
    return sharding ->
        new EngineFactory(
            sharding,
            config.prefetch(),
            config.zeroPlus(),
            config.offload(),
            config.fp8(),
            false,
            config.mesh(),
            ranks,
            config.timeout());
  }
}
