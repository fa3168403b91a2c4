package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.EngineFactory;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.trainer.job.TrainingJob;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checkpoints that releases wrote keep their error feedback. If this fails after a change to a
 * family, its units hold other parameters than they did, or in another order.
 */
class StoredErrorFeedbackTest {
  private static final Path FIXTURE =
      Invocation.reference("").resolveSibling("checkpoint-format-1");

  @TempDir Path folder;

  /** The checksums of every rank's error feedback. */
  private static List<Long> feedback(Path checkpoint) throws IOException {
    return Invocation.JSON
        .readTree(checkpoint.resolve("manifest.json").toFile())
        .get("files")
        .valueStream()
        .flatMap(file -> file.get("pieces").valueStream())
        .filter(piece -> piece.get("quantity").asText().equals("carried"))
        .map(piece -> piece.get("crc32c").asLong())
        .toList();
  }

  /** Loads a checkpoint into the job's model, with its units under new names, and saves it. */
  private Path savedAgain(
      String jobFile, Path checkpoint, int ranks, UnaryOperator<List<Parameter>> order) {
    ZeroConfig config = ZeroConfig.load(FIXTURE.resolve(jobFile), FIXTURE.resolve("loco.json"));
    TrainingJob job = TrainingJob.of(config, ranks, false);
    List<Unit> units =
        job.model().units().stream()
            .map(
                unit ->
                    Unit.of("renamed " + unit.name(), order.apply(unit.parameters()))
                        .withBackwardUses(unit.backwardUses()))
            .toList();
    Path again = folder.resolve("again");
    CpuRanks.run(
        ranks,
        Duration.ofSeconds(60),
        location -> {
          try (Engine engine =
              EngineFactory.open(location, units, job.resolved(), new MemoryArena(), 1)) {
            engine.load(checkpoint);
            engine.save(again, Map.of());
            engine.awaitSave();
            return true;
          }
        });
    return again;
  }

  @ParameterizedTest
  @CsvSource({
    "job.json, step-3-loco, 2",
    "llama.json, step-3-llama, 2",
    "qwen2.json, step-3-qwen2, 4"
  })
  void everyByteGoesOnWhateverTheUnitsAreCalled(String job, String name, int ranks)
      throws IOException {
    Path stored = FIXTURE.resolve(name);
    assertThat(feedback(savedAgain(job, stored, ranks, order -> order)))
        .isNotEmpty()
        .isEqualTo(feedback(stored));
  }

  @Test
  void noneGoesToParametersThatLieElsewhere() throws IOException {
    Path stored = FIXTURE.resolve("step-3-llama");
    assertThat(feedback(savedAgain("llama.json", stored, 2, List::reversed)))
        .isNotEmpty()
        .doesNotContainAnyElementsOf(feedback(stored));
  }
}
