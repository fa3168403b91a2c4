package io.zero4j.trainer.job;

import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.sharding.checkpoint.Checkpoints;
import io.zero4j.sharding.checkpoint.DamagedCheckpointException;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.Start;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/**
 * When and where one rank of a run saves, and what it resumes from. All ranks make the same calls.
 */
final class RunCheckpoints {
  private final TrainingJob job;
  private final Samples samples;
  private final RankTrainer trainer;
  private final Checkpoints engine;
  private final CheckpointFolder folder;
  private final Job.Saving saving;
  private final Consumer<String> console;
  private Map<String, byte[]> companions = Map.of();
  private long savedStep;

  RunCheckpoints(
      TrainingJob job,
      Samples samples,
      RankTrainer trainer,
      CheckpointFolder folder,
      Consumer<String> console) {
    this.job = job;
    this.samples = samples;
    this.trainer = trainer;
    this.engine = trainer.engine().checkpoints();
    this.folder = folder;
    this.saving = job.config().job().saving();
    this.console = console;
  }

  /** Loads what {@code start} asks for, if anything. */
  Optional<Checkpoint> load(Start start, Site site) {
    if (site.world().rank() == 0) {
      companions = RunState.attachments(samples.companions());
    }
    Optional<Checkpoint> newest = start.newest() ? loadNewest(site) : Optional.empty();
    return newest.or(() -> start.checkpoint().map(this::load));
  }

  /** Goes on from what was loaded, takes the snapshots' memory, and returns the steps done. */
  long begin(Optional<Checkpoint> loaded) {
    loaded.ifPresent(this::goOnFrom);
    if (saving.every().isPresent()) {
      console.accept(
          "Checkpoints pass through "
              + Sizes.format(engine.reserve())
              + " of host memory on each rank");
    }
    return savedStep;
  }

  private Optional<Checkpoint> loadNewest(Site site) {
    // Rank 0's list, since other nodes may see a shared folder late.
    String steps =
        site.world().rank() == 0
            ? folder.steps().stream().map(String::valueOf).collect(Collectors.joining("\n"))
            : "";
    List<String> refusals = new ArrayList<>();
    for (String step : site.share("search for a checkpoint", steps).getFirst().lines().toList()) {
      try {
        Checkpoint whole = load(folder.of(Long.parseLong(step)));
        refusals.forEach(
            refusal ->
                console.accept("warning: falling back to " + whole + ", because " + refusal));
        return Optional.of(whole);
      } catch (DamagedCheckpointException damaged) {
        refusals.add(String.valueOf(damaged.getMessage()));
      }
    }
    if (!refusals.isEmpty()) {
      throw new BadInputException(
          "no checkpoint in %s can be used; remove them to start again from the first step:\n  %s"
              .formatted(folder.path(), String.join("\n  ", refusals)));
    }
    console.accept("There is no checkpoint in " + folder.path());
    return Optional.empty();
  }

  private Checkpoint load(Path checkpoint) {
    return engine.load(
        checkpoint,
        found -> {
          RunState.requireFits(found, job);
          DataChanges.since(found, job, samples).requireAllowed();
          RunState.requireBeforeEnd(found, job, samples);
        });
  }

  private void goOnFrom(Checkpoint checkpoint) {
    savedStep = checkpoint.steps();
    trainer.startAt(RunState.position(checkpoint).samples());
    RunState.changeOfBatch(checkpoint, job).ifPresent(console);
    DataChanges.since(checkpoint, job, samples).notes().forEach(console);
    console.accept("Resuming after step " + savedStep + ", from " + checkpoint);
  }

  /** Whether {@code train.save_every} asks for a checkpoint of this step. */
  boolean isDue(long step) {
    engine.check();
    return saving.every().stream()
        .anyMatch(every -> step % every == 0 || step == job.config().job().train().steps());
  }

  /** Starts to save the step that has just ended, unless that is done. */
  void save(long step) {
    if (step > savedStep) {
      savedStep = step;
      engine.save(
          folder.of(step),
          RunState.of(job, samples, trainer.position()),
          companions,
          () -> saving.keep().ifPresent(folder::keep));
    }
  }
}
