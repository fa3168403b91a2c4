package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;

import io.zero4j.engine.ZeroConfig;
import java.util.List;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.Sgd;

/** A config that was written for Transformers' Trainer, under a network with its own updater. */
class BorrowedConfigTest {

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
  void clippingThatNobodyChoseIsOff() {
    MultiLayerConfiguration conf = Nets.flat(Nets.defaults().updater(new Sgd(0.1)), Nets.output());
    List<DataSet> steep = Nets.vectors();
    steep.forEach(batch -> batch.getFeatures().muli(10));
    MatchesPlainFitTest.assertMatches(
        conf, steep, ZeroConfig.parse("gradient_clipping: \"auto\""), 2);
  }
}
