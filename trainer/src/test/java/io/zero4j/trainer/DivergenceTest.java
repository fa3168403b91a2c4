package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A run that has stopped learning fails, writes no model, and leaves a checkpoint that trains. */
class DivergenceTest {
  @TempDir Path run;

  /** Options under which the rate leaps from 0.001 to 1e30 at about that step. */
  static String explodingAt(int step) {
    return leaping(step, 1e33);
  }

  private static String leaping(int step, double factor) {
    String key = " --set scheduler.params.lr_range_test_";
    return "--set scheduler.type=LRRangeTest"
        + (key + "min_lr=1e-3" + key + "staircase=true")
        + (key + "step_size=" + step + key + "step_rate=" + factor);
  }

  private Invocation train(Object... options) {
    Stream<Object> start = Stream.of("train", ResumeTest.JOB, "--device cpu --output", run);
    return Invocation.of(Stream.concat(start, Stream.of(options)).toArray());
  }

  private void assertFailed(Invocation result, String... words) {
    assertThat(result.status()).as(result.err()).isEqualTo(1);
    assertThat(result.err()).contains(words).doesNotContain("\tat ");
    assertThat(run.resolve("model")).doesNotExist();
    assertThat(run.resolve("summary.json")).doesNotExist();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "--ranks 2",
        "--set bf16.enabled=true",
        "--set fp16.enabled=true --set fp16.initial_scale_power=4"
      })
  void keepLeavesTheLastGoodCheckpointForAResume(String mode) throws IOException {
    String saving = "--set train.save_every=1 --set train.keep=1 --set train.resume=true";
    assertFailed(
        train(mode, saving, explodingAt(3), "--set train.steps=40"), "has diverged", "go on from");
    assertThat(train(mode, saving).succeeded().err()).contains("Resuming after step");
    assertThat(ResumeTest.losses(run)).hasSize(6).allMatch(loss -> loss > 1 && loss < 6);
  }

  @Test
  void aRunWithoutCheckpointsEndsSoonAfterItsLossTurnsNan() throws IOException {
    assertFailed(train(explodingAt(3), "--set train.steps=90"), "has diverged");
    assertThat(Invocation.metrics(run)).hasSizeLessThan(20);
  }

  @Test
  void aLastUpdateThatRuinsTheWeightsIsFound() throws IOException {
    assertFailed(train(leaping(2, 1e6), "--set train.steps=3"), "has diverged");
  }

  @Test
  void gradientsThatOverflowUnderAFixedScaleEndTheRun() {
    assertFailed(
        train("--set fp16.enabled=true --set fp16.loss_scale=1e12"), "gradients are not finite");
  }

  @Test
  void aRunThatMadeNoUpdateFails() throws IOException {
    assertFailed(
        train("--set fp16.enabled=true --set fp16.initial_scale_power=40"),
        "every step was skipped");
    assertThat(Invocation.metrics(run))
        .allMatch(row -> row.get("skipped").asBoolean() && row.get("grad_norm").isNull());
  }

  @Test
  void theSkipsOfADynamicScaleAreNoDivergence() throws IOException {
    train("--set fp16.enabled=true --set fp16.initial_scale_power=32 --set train.steps=24")
        .succeeded();
    assertThat(Invocation.summary(run).get("skipped_steps").asInt()).isGreaterThan(10);
  }
}
