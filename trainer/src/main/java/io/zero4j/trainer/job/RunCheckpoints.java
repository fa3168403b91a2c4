package io.zero4j.trainer.job;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.sharding.checkpoint.Checkpoints;
import io.zero4j.sharding.checkpoint.DamagedCheckpointException;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.JobInputs;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import io.zero4j.trainer.output.StepMetrics;
import java.nio.file.Files;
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
  private final RankLocation location;
  private final OutputFolder output;
  private final CheckpointFolder folder;
  private final JobInputs inputs;
  private final Divergence divergence;
  private final CheckpointRetention retention;
  private final Optional<FrozenBase> base;
  private final Job.Saving saving;
  private final Consumer<String> console;
  private Map<String, byte[]> tokenizerAssets = Map.of();
  private long savedStep;

  /** The newest checkpoint that was loaded, or from whose weights a step has gone well. */
  private long soundStep;

  /** Whether the checkpoint of {@link #savedStep} still waits for such a step. */
  private boolean untried;

  /** Whether a checkpoint is due, and waits for a step that goes well. */
  private boolean owed;

  RunCheckpoints(
      TrainingRun run, RankLocation location, RankTrainer trainer, Consumer<String> console) {
    this.job = run.job();
    this.samples = run.samples();
    this.trainer = trainer;
    this.engine = trainer.engine().checkpoints();
    this.location = location;
    this.output = run.output();
    this.folder = output.checkpoints();
    this.saving = job.config().job().saving();
    this.console = console;
    this.inputs = JobInputs.of(job.config().job());
    this.divergence = new Divergence(job, samples, trainer);
    this.retention = new CheckpointRetention(folder, saving.keep(), inputs);
    this.base = job.adapter().map(adapter -> new FrozenBase(adapter, location));
    job.adapter().ifPresent(adapter -> engine.omit(adapter.baseParameters()));
  }

  private boolean leads() {
    return location.world().rank() == 0;
  }

  /** Loads what {@code start} asks for, if anything. */
  Optional<Checkpoint> load(StartMode start) {
    if (leads()) {
      tokenizerAssets = RunState.attachments(samples.tokenizerAssets());
    }
    if (start.newest() || start.checkpoint().isPresent() || saving.every().isPresent()) {
      // Now, while the ranks are in step and the files are those that were loaded.
      base.ifPresent(FrozenBase::checksum);
    }
    Optional<Checkpoint> newest = start.newest() ? loadNewest() : Optional.empty();
    return newest.or(() -> start.checkpoint().map(this::load));
  }

  /**
   * Goes on from what was loaded, and sees to the room on the disk and for snapshots.
   *
   * @return the steps done
   */
  long begin(StartMode start, Optional<Checkpoint> loaded) {
    loaded.ifPresent(this::goOnFrom);
    if (leads()) {
      makeRoom(start);
    }
    if (saving.every().isPresent()) {
      console.accept(
          "Checkpoints pass through "
              + Sizes.format(engine.reserve())
              + " of host memory on each rank");
    }
    return savedStep;
  }

  private void makeRoom(StartMode start) {
    output.sweep();
    DiskSpace space = new DiskSpace(job, output, DiskSpace.Disk::of);
    if (!start.overwrite()) {
      space.prune(savedStep, inputs);
    }
    int removable =
        folder.removable(start.overwrite() ? Long.MAX_VALUE : savedStep, inputs).size()
            + folder.overwritten(inputs).size();
    space.require(savedStep, removable).ifPresent(console);
    retention.wholeUpTo(savedStep);
  }

  private Optional<Checkpoint> loadNewest() {
    // Rank 0's list, since other nodes may see a shared folder late.
    String steps =
        leads()
            ? folder.steps().stream().map(String::valueOf).collect(Collectors.joining("\n"))
            : "";
    List<String> refusals = new ArrayList<>();
    for (String step :
        location.share("search for a checkpoint", steps).getFirst().lines().toList()) {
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
          base.ifPresent(weights -> weights.requireSame(found));
          DataChanges.since(found, job, samples).requireAllowed();
          RunState.requireBeforeEnd(found, job, samples);
        });
  }

  private void goOnFrom(Checkpoint checkpoint) {
    savedStep = checkpoint.steps();
    soundStep = savedStep;
    untried = true;
    Optional<String> symptom = divergence.probe(savedStep);
    if (symptom.isPresent()) {
      throw new BadInputException(
          "the checkpoint %s is of a run that had diverged (%s): name an earlier one in train.resume"
              .formatted(checkpoint, symptom.get()));
    }
    trainer.startAt(RunState.position(checkpoint).samples());
    RunState.changeOfBatch(checkpoint, job).ifPresent(console);
    DataChanges.since(checkpoint, job, samples).notes().forEach(console);
    console.accept("Resuming after step " + savedStep + ", from " + checkpoint);
  }

  /**
   * Hears of a step, and starts to save it if {@code train.save_every} asks for that.
   *
   * @param flush puts the log on the disk, which a checkpoint must not outlast
   * @throws RunFailedException if the run has diverged
   */
  void after(StepMetrics step, Runnable flush) {
    engine.check();
    Divergence.Verdict verdict = divergence.judge(step, trainer.position());
    if (verdict == Divergence.Verdict.SOUND) {
      trustSaved();
    } else if (divergence.isHopeless()) {
      flush.run();
      throw diverged(divergence.suspicion().orElseThrow());
    }
    owed = maySaveAfter(step.step());
    if (owed && divergence.suspicion().isEmpty()) {
      flush.run();
      save(step.step());
    }
  }

  /** Whether {@link #after} will save the coming step, if its weights are sound. */
  boolean maySaveAfter(long step) {
    return owed || saving.every().stream().anyMatch(every -> step % every == 0);
  }

  /** Saves a run that a signal has stopped after {@code step}, and waits for that. */
  void stop(long step) {
    save(step);
    engine.awaitSave();
    if (divergence.suspicion().isEmpty()) {
      trustSaved();
    }
  }

  /**
   * Returns if a run that has made its last step has learnt, once its last checkpoint is whole.
   *
   * @param fresh whether all its steps were made here
   */
  void finish(long step, boolean fresh) {
    if (fresh && !divergence.hasUpdated() && divergence.suspicion().isEmpty()) {
      throw new RunFailedException(
          "every step was skipped, so nothing was learnt and no model is written: under fp16, lower fp16.initial_scale_power or train for more steps; otherwise check the data");
    }
    Optional<String> symptom = divergence.suspicion();
    if (symptom.isPresent()) {
      // One bad batch may be all that is wrong, and must not cost the whole run.
      if (divergence.hasUpdated() && divergence.probe(step).isEmpty()) {
        write(step);
      }
      throw diverged(symptom.get());
    }
    if (saving.every().isPresent()) {
      stop(step);
    } else {
      requireSound(step);
    }
  }

  /** Keeps the training of a run whose export has failed, and returns the failure. */
  RunFailedException rescue(long step, String why) {
    String cure;
    try {
      stop(step);
      cure =
          Files.exists(folder.of(step))
              ? "The training is not lost: run zero4j export %s DIR".formatted(folder.of(step))
              : "The weights are in the checkpoint that train.resume names";
    } catch (RunFailedException also) {
      cure = "Also, " + also.getMessage();
    }
    return new RunFailedException(why + ". " + cure);
  }

  /** Starts to save the step that has just ended, unless that is done. */
  private void save(long step) {
    if (step > savedStep) {
      requireSound(step);
      write(step);
    }
  }

  private void requireSound(long step) {
    Optional<String> symptom = divergence.probe(step);
    if (symptom.isPresent()) {
      throw diverged(divergence.suspicion().orElse(symptom.get()));
    }
  }

  private void write(long step) {
    savedStep = step;
    untried = true;
    owed = false;
    Map<String, String> state = RunState.of(job, samples, trainer.position());
    base.map(FrozenBase::state).ifPresent(state::putAll);
    engine.save(folder.of(step), state, tokenizerAssets, () -> retention.wholeUpTo(step));
  }

  private void trustSaved() {
    if (untried) {
      untried = false;
      soundStep = savedStep;
      if (leads()) {
        retention.soundUpTo(soundStep);
      }
    }
  }

  /** Takes the checkpoints that are not known to train out of a resume's way. */
  private RunFailedException diverged(String symptom) {
    engine.awaitSave();
    StringBuilder text = new StringBuilder();
    if (leads()) {
      text.append("the run has diverged, and no model is written: ").append(symptom);
      text.append(". Lower the learning rate");
      text.append(job.type() == DataType.FP16 ? " or the loss scale, or train in bf16" : "");
      if (Files.exists(folder.of(soundStep))) {
        text.append(", and go on from ").append(folder.of(soundStep));
      }
      for (Path suspect : folder.setAsideAfter(soundStep, "diverged-")) {
        text.append(". Weights that may be unusable are kept as ").append(suspect);
      }
    }
    return new RunFailedException(location.share("divergence", text.toString()).getFirst());
  }
}
