package io.zero4j.trainer.job;

import io.zero4j.config.Report;
import io.zero4j.runtime.cluster.StopPoint;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.launch.Termination;
import io.zero4j.trainer.output.JobInputs;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import io.zero4j.trainer.output.StepMetrics;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * A job from its first weights, or a checkpoint, to its last file. Every rank runs it and saves its
 * own state; rank 0 alone writes the other files and speaks.
 *
 * @param terminal whether {@code console} can show a progress bar
 */
public record TrainingRun(
    TrainingJob job,
    Samples samples,
    OutputFolder output,
    StartMode start,
    PrintWriter console,
    boolean terminal) {
  /** Keys whose values may rightly differ from node to node. */
  private static final String LOCAL_KEYS =
      ".*path|model\\.(config|adapter)|data\\.(tokenizer|cache)|train\\.resume";

  /**
   * Runs one rank.
   *
   * @return false if {@code stop} ended the run early, with a checkpoint
   */
  public boolean on(RankLocation location, StopPoint stop) {
    return on(location, stop, _ -> {});
  }

  /** The same, showing each step to {@code afterStep} before the step is saved. */
  public boolean on(RankLocation location, StopPoint stop, Consumer<StepMetrics> afterStep) {
    requireSameJob(location);
    SharedFolder.require(output, location);
    // The schedule needs the last step before there is an engine to load a checkpoint into.
    TrainingRun run =
        job.config().job().epochs().isEmpty()
            ? this
            : countedFrom(RunPosition.expected(start, output.checkpoints(), location));
    Consumer<String> voice = location.world().rank() == 0 ? this::say : _ -> {};
    while (true) {
      try (RankTrainer trainer = new RankTrainer(run.job, location, samples)) {
        trainer.engine().diagnostics().notes().forEach(voice);
        RunCheckpoints checkpoints = new RunCheckpoints(run, location, trainer, voice);
        Optional<Checkpoint> loaded = checkpoints.load(start);
        TrainingRun actual = countedFrom(loaded.map(RunState::position).orElse(RunPosition.START));
        if (actual.steps() == run.steps()) {
          run.export(trainer.engine()).ifPresent(FinalExport::requireRange);
          long before = checkpoints.begin(start, loaded);
          return run.train(location, trainer, checkpoints, before, stop, afterStep);
        }
        voice.accept(
            "From that checkpoint the run ends at step "
                + actual.steps()
                + ", so it is loaded anew");
        run = actual;
      }
    }
  }

  private TrainingRun countedFrom(RunPosition done) {
    return new TrainingRun(
        job.countedFrom(done, samples), samples, output, start, console, terminal);
  }

  private boolean train(
      RankLocation location,
      RankTrainer trainer,
      RunCheckpoints checkpoints,
      long before,
      StopPoint stop,
      Consumer<StepMetrics> afterStep) {
    boolean leads = location.world().rank() == 0;
    Engine engine = trainer.engine();
    RunReporter reporter;
    long done;
    try (StepLogger stepLogger =
        leads ? new StepLogger(this, new RunPosition(before, trainer.position())) : null) {
      reporter = new RunReporter(this, Optional.ofNullable(stepLogger), trainer, before);
      done = steps(trainer, checkpoints, reporter, stop, before, afterStep);
    }
    if (done < steps()) {
      checkpoints.stop(done);
      if (leads) {
        say(
            "Stopped after step %d. To go on, run the job again with --output %s --set train.resume=true"
                .formatted(done, output.path()));
      }
      return false;
    }
    finish(location, engine, reporter, checkpoints, before == 0);
    return true;
  }

  private Optional<FinalExport> export(Engine engine) {
    return job.config().job().train().export()
        ? Optional.of(new FinalExport(job, engine, job.export(samples)))
        : Optional.empty();
  }

  /** The engine compares what it uses itself. This adds the data, the steps and the saves. */
  private void requireSameJob(RankLocation location) {
    List<String> lines = new ArrayList<>();
    RunState.order(job, samples).forEach((key, value) -> lines.add(key + " " + value));
    lines.add(
        "train.resume " + start.newest() + start.checkpoint().map(_ -> " with a path").orElse(""));
    job.resolved().report().rows().stream()
        .filter(row -> row.effect() != Report.Effect.IGNORED && !row.key().matches(LOCAL_KEYS))
        .map(row -> row.key() + " " + row.value())
        .sorted()
        .forEach(lines::add);
    location.requireSameJob(lines);
  }

  private long steps(
      RankTrainer trainer,
      RunCheckpoints checkpoints,
      RunReporter reporter,
      StopPoint stop,
      long before,
      Consumer<StepMetrics> afterStep) {
    Termination.onSignal(stop::request);
    long done = before;
    while (done < steps() && stop.mayBegin(done + 1)) {
      long step = done + 1;
      boolean pauses =
          step == steps() || reporter.evaluatesAfter(step) || checkpoints.maySaveAfter(step);
      StepMetrics metrics = trainer.step(() -> !pauses && stop.mayBegin(step + 1));
      done = metrics.step();
      reporter.after(metrics);
      afterStep.accept(metrics);
      checkpoints.after(metrics, reporter::sync);
    }
    reporter.sync();
    return done;
  }

  int steps() {
    return job.config().job().train().steps();
  }

  private void finish(
      RankLocation location,
      Engine engine,
      RunReporter reporter,
      RunCheckpoints checkpoints,
      boolean fresh) {
    boolean leads = location.world().rank() == 0;
    String summary = leads ? Summary.json(job, location, engine) : "";
    Optional<String> trace =
        job.resolved().prefetch().trace()
            ? Optional.of(engine.diagnostics().trace())
            : Optional.empty();
    checkpoints.finish(steps(), fresh);
    Optional<FinalExport> export = export(engine);
    Optional<String> failure =
        export.flatMap(model -> model.write(job.exportFolder(output), location));
    if (failure.isPresent()) {
      throw checkpoints.rescue(steps(), failure.get());
    }
    reporter.finish();
    if (leads) {
      if (trace.isPresent()) {
        output.write(output.trace(), trace.get());
        engine
            .diagnostics()
            .describeGraph()
            .ifPresent(graph -> output.write(output.graph(), graph));
      }
      output.dropOverwritten(
          export.map(_ -> job.exportFolder(output)), JobInputs.of(job.config().job()));
      // Last, so that a summary stands for a whole run.
      output.write(output.summary(), summary);
      console.print("\n" + Summary.memoryTable(job, engine.diagnostics().footprint()));
      say("\nThe run is in " + output.path());
    }
  }

  void say(String line) {
    console.println(line);
    console.flush();
  }
}
