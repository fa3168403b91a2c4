package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.util.List;
import org.junit.jupiter.api.Test;

/** A config that was written for Transformers' Trainer, under a network with its own updater. */
class BorrowedConfigTest {
  private static List<String> warningsOfWrapping(String config) {
    return Warnings.of(
        () ->
            Zero.spawn(
                2, rank -> ShardedNetwork.of(Nets.mlp(), ZeroConfig.parse(config), rank).close()));
  }

  @Test
  void aSchedulerThatIsIgnoredNeedsNoLength() {
    ZeroConfig config =
        ZeroConfig.parse(
            """
            optimizer: {type: "AdamW", params: {lr: "auto"}}
            scheduler: {type: "WarmupDecayLR", params: {total_num_steps: "auto"}}
            """);
    assertThat(
            Warnings.of(
                () -> MatchesPlainFitTest.assertMatches(Nets.mlp(), Nets.vectors(), config, 2)))
        .singleElement(STRING)
        .contains("scheduler are ignored");
  }

  @Test
  void clippingThatNobodyChoseIsAnnounced() {
    assertThat(warningsOfWrapping("gradient_clipping: \"auto\""))
        .singleElement(STRING)
        .contains("clips at 1.0");
    assertThat(warningsOfWrapping("gradient_clipping: 1.0")).isEmpty();
  }
}
