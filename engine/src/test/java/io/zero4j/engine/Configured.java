package io.zero4j.engine;

import io.zero4j.config.ConfigLayer;
import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Trials whose components come from a config. */
final class Configured {
  private Configured() {}

  /**
   * The trial keeps its own optimizer, precision and buckets.
   *
   * @param zero members of {@code zero_optimization}, in Hjson like the further {@code sections}
   */
  static Trial by(Trial trial, String zero, String... sections) {
    List<ConfigLayer> layers = new ArrayList<>();
    layers.add(
        ConfigLayer.parse(
            "zero_optimization: {stage: " + trial.settings().stage() + ", " + zero + "}"));
    Arrays.stream(sections).map(ConfigLayer::parse).forEach(layers::add);
    return trial.opener(
        (location, arena) -> {
          ResolvedConfig config =
              ZeroConfig.unchecked(layers).resolve(Context.library(location.world().size(), false));
          return EngineFactory.open(
              location, trial.toy().units(), config, trial.settings(), arena, 1);
        });
  }
}
