package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.settings.ShardingSettings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ZeroConfigTest {
  private static final Context LIBRARY = Context.library(2, false);

  @Test
  void theBuilderSetsTypedAndFreeKeys() {
    ZeroConfig config =
        ZeroConfig.builder()
            .stage(2)
            .precision(DataType.BF16)
            .optimizer("Lion", 1e-5)
            .weightDecay(0.1)
            .accumulationSteps(4)
            .gradientClipping(0.5)
            .overlapCommunication(true)
            .set("optimizer.params.betas", new double[] {0.5, 0.75})
            .build();
    ShardingSettings sharding = config.resolve(LIBRARY).sharding();
    assertThat(sharding)
        .isEqualTo(
            new ShardingSettings(
                2,
                new Precision(DataType.BF16, DataType.FP32, DataType.BF16, LossScaling.NONE),
                4,
                0.5,
                new Optimizer(new Lion(0.5, 0.75), new LearningRateSchedule.Constant(1e-5), 0.1),
                sharding.buckets()));
    assertThat(config.resolve(LIBRARY).prefetch().overlap()).isTrue();
  }

  @Test
  void toBuilderLeavesTheOriginalAlone() {
    ZeroConfig first =
        ZeroConfig.parse("zero_optimization: {stage: 1}, optimizer: {type: \"SGD\"}");
    assertThat(first.toBuilder().stage(3).build().resolve(LIBRARY).sharding().stage()).isEqualTo(3);
    assertThat(first.resolve(LIBRARY).sharding().stage()).isEqualTo(1);
  }

  @Test
  void theApiNeedsNoBatchOrOptimizerAndDoesNotClipUnasked() {
    ResolvedConfig resolved = ZeroConfig.parse("train: {steps: 5, save_every: 2}").resolve(LIBRARY);
    assertThat(resolved.optimizer()).isEmpty();
    assertThat(resolved.batch()).isEmpty();
    assertThat(
            resolved
                .sharding(
                    new Optimizer(new Sgd(0, 0, false), new LearningRateSchedule.Constant(1), 0))
                .clipNorm())
        .isZero();
    assertThat(resolved.report().warnings())
        .containsExactly(
            "ignored train.steps, train.save_every: it has an effect only in the train command");
    assertThatThrownBy(resolved::sharding)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("optimizer.type");
  }

  @Test
  void aWrongKeyFailsWhenTheConfigIsMadeUnlessItIsMended(@TempDir Path folder) throws IOException {
    Path file = Files.writeString(folder.resolve("ds.json"), "{\n\"fp16\": {\"enable\": true}}");
    assertThatThrownBy(() -> ZeroConfig.load(file))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("ds.json line 2", "fp16.enabled");
    assertThat(
            ZeroConfig.builder()
                .load(file)
                .set("fp16.enable", null)
                .build()
                .review(LIBRARY)
                .refused())
        .isEmpty();
    assertThatThrownBy(() -> ZeroConfig.load(folder.resolve("none.json")))
        .hasMessageContaining("none.json: no such file");
  }
}
