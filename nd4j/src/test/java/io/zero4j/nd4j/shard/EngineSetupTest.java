package io.zero4j.nd4j.shard;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.config.Context;
import io.zero4j.engine.ZeroConfig;
import org.junit.jupiter.api.Test;

class EngineSetupTest {
  private static boolean overlaps(ZeroConfig.Builder config) {
    return EngineSetup.overlapping(config.build())
        .resolve(Context.library(1, true))
        .prefetch()
        .overlap();
  }

  @Test
  void aLoneGpuOverlapsUnlessToldNotTo() {
    assertThat(overlaps(ZeroConfig.builder())).isTrue();
    assertThat(overlaps(ZeroConfig.builder().stage(1))).isTrue();
    assertThat(overlaps(ZeroConfig.builder().overlapCommunication(false))).isFalse();
    assertThat(overlaps(ZeroConfig.builder().stage(2).overlapCommunication(false))).isFalse();
  }
}
