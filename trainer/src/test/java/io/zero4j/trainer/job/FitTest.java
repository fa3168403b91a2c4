package io.zero4j.trainer.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Layer;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Footprint;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class FitTest {
  private static final String JOB =
      """
      {"model": {"preset": "gpt2-124m"}, "data": {"format": "random", "sequence_length": 1024},
       "train": {"steps": 1}, "train_micro_batch_size_per_gpu": 12, "optimizer": {"type": "AdamW"}}
      """;

  @Test
  void ranksThatShareMemoryCountTogether() {
    TrainingJob job = job(List.of(), 2);
    long bytes = DryRun.of(job).footprint().deviceBytes();
    Fit.require(job, 2 * bytes, 2);
    assertThatThrownBy(() -> Fit.require(job, 2 * bytes - 1, 2))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(
            "for all 2 ranks", "any one of these", "--set zero_optimization.stage=1");
  }

  @ParameterizedTest
  @CsvSource({"4, 4000, any one of these", "4, 1600, It fits with:", "1, 1500, --ranks"})
  void everyCureThatIsOfferedWorks(int ranks, long freeMebibytes, String expected) {
    long free = freeMebibytes << 20;
    String message = catchThrowable(() -> Fit.require(job(List.of(), ranks), free, 1)).getMessage();
    assertThat(message).contains(expected);
    assertThat(message.lines().filter(line -> line.startsWith("  --")))
        .isNotEmpty()
        .allSatisfy(
            line -> {
              int needed =
                  values("--ranks", line).stream()
                      .mapToInt(Integer::parseInt)
                      .findAny()
                      .orElse(ranks);
              Footprint cured = DryRun.of(job(values("--set", line), needed)).footprint();
              assertThat(cured.deviceBytes()).isLessThanOrEqualTo(free);
            });
  }

  private static List<String> values(String option, String line) {
    return Pattern.compile(option + " (\\S+)")
        .matcher(line)
        .results()
        .map(match -> match.group(1))
        .toList();
  }

  private static TrainingJob job(List<String> settings, int ranks) {
    return TrainingJob.of(
        ZeroConfig.unchecked(List.of(Layer.parse(JOB), Layer.assign("--set", settings))),
        ranks,
        true);
  }
}
