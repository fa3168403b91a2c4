package io.zero4j.trainer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.job.TrainingJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.stream.Stream;

/**
 * A run that has ended well.
 *
 * @param output the run's folder
 * @param weights its {@code model/} or {@code adapter/}; empty if {@code train.export} is false
 * @param steps of the whole run
 * @param loss of the last step; NaN if the folder's log has none
 * @param heldOutLoss after the last step, if the job evaluates
 */
public record TrainingResult(
    Path output, Optional<Path> weights, long steps, double loss, OptionalDouble heldOutLoss) {
  /** From the logs, since the ranks may have run in other processes. */
  static TrainingResult of(Trainer.Finished run) {
    TrainingJob job = run.job();
    JsonNode last = lastLine(run.folder().metrics());
    JsonNode held = lastLine(run.folder().evaluations());
    return new TrainingResult(
        run.folder().path(),
        Optional.of(job.exportFolder(run.folder()))
            .filter(_ -> job.config().job().train().export()),
        last.path("step").asLong(job.config().job().train().steps()),
        last.path("loss").asDouble(Double.NaN),
        held.has("step") && held.get("step").equals(last.get("step"))
            ? OptionalDouble.of(held.path("loss").asDouble(Double.NaN))
            : OptionalDouble.empty());
  }

  private static JsonNode lastLine(Path log) {
    if (!Files.exists(log)) {
      return MissingNode.getInstance();
    }
    try (Stream<String> lines = Files.lines(log)) {
      return new ObjectMapper().readTree(lines.reduce("", (_, line) -> line));
    } catch (IOException e) {
      throw new RunFailedException("the run has ended, but " + log + " cannot be read: " + e, e);
    }
  }
}
