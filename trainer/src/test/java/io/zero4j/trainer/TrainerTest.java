package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TrainerTest {
  @TempDir Path output;

  private Trainer trainer() {
    return Trainer.of(Invocation.reference("llama-lora").resolve("job.json"))
        .set("runtime.device", "cpu")
        .set("runtime.ranks", 2)
        .set("train.steps", 3)
        .console(new PrintWriter(Writer.nullWriter()))
        .output(output);
  }

  @Test
  void theCallbackSeesEachStepOnceAndTheResultTheLast() throws IOException {
    List<TrainingStep> steps = new ArrayList<>();
    TrainingResult result = trainer().set("data.holdout", 2).onStep(steps::add).run();

    assertThat(steps.stream().map(TrainingStep::loss))
        .containsExactlyElementsOf(
            Invocation.metrics(output).stream().map(row -> row.get("loss").asDouble()).toList());
    assertThat(result.steps()).isEqualTo(3);
    assertThat(result.loss()).isEqualTo(steps.getLast().loss());
    assertThat(result.heldOutLoss()).isPresent();
    assertThat(result.weights()).contains(output.resolve("adapter"));
  }

  @Test
  void faultsAreThrownAndTheJvmCanTrainAgain() {
    assertThatThrownBy(() -> trainer().set("learning_rate", 1).run())
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("optimizer.params.lr");
    assertThatThrownBy(() -> trainer().maxRestarts(1).onStep(_ -> {}).run())
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("onStep");
    Trainer failing =
        trainer()
            .onStep(
                _ -> {
                  throw new IllegalStateException("enough");
                });
    assertThatThrownBy(failing::run).hasMessageContaining("enough");

    assertThat(trainer().overwrite(true).set("train.export", false).run().weights()).isEmpty();
  }
}
