package io.zero4j.trainer.job;

import io.zero4j.engine.config.Report;
import io.zero4j.models.ModelWriter;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.StopPoint;
import io.zero4j.runtime.device.Site;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.launch.Termination;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.Start;
import io.zero4j.trainer.output.StepMetrics;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.LongConsumer;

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
    Start start,
    PrintWriter console,
    boolean terminal) {
  /** Keys whose values may rightly differ from node to node. */
  private static final String LOCAL_KEYS =
      ".*path|model\\.config|data\\.(tokenizer|cache)|train\\.resume";

  /**
   * Runs one rank.
   *
   * @return false if {@code stop} ended the run early, with a checkpoint
   */
  public boolean on(Site site, StopPoint stop) {
    return on(site, stop, _ -> {});
  }

  /** The same, showing each step's number to {@code afterStep} before the step is saved. */
  public boolean on(Site site, StopPoint stop, LongConsumer afterStep) {
    requireSameJob(site);
    // The schedule needs the last step before there is an engine to load a checkpoint into.
    TrainingRun run =
        job.config().job().epochs().isEmpty()
            ? this
            : countedFrom(Position.expected(start, output.checkpoints(), site));
    Consumer<String> voice = site.world().rank() == 0 ? this::say : _ -> {};
    while (true) {
      try (RankTrainer trainer = new RankTrainer(run.job, site, samples)) {
        trainer.engine().notes().forEach(voice);
        RunCheckpoints checkpoints =
            new RunCheckpoints(run.job, samples, trainer, output.checkpoints(), voice);
        Optional<Checkpoint> loaded = checkpoints.load(start, site);
        TrainingRun actual = countedFrom(loaded.map(RunState::position).orElse(Position.START));
        if (actual.steps() == run.steps()) {
          return run.train(site, trainer, checkpoints, checkpoints.begin(loaded), stop, afterStep);
        }
        voice.accept(
            "From that checkpoint the run ends at step "
                + actual.steps()
                + ", so it is loaded anew");
        run = actual;
      }
    }
  }

  private TrainingRun countedFrom(Position done) {
    return new TrainingRun(
        job.countedFrom(done, samples), samples, output, start, console, terminal);
  }

  private boolean train(
      Site site,
      RankTrainer trainer,
      RunCheckpoints checkpoints,
      long before,
      StopPoint stop,
      LongConsumer afterStep) {
    boolean leads = site.world().rank() == 0;
    Engine engine = trainer.engine();
    Observer observer;
    long done;
    try (Journal journal =
        leads ? new Journal(this, new Position(before, trainer.position())) : null) {
      observer = new Observer(this, Optional.ofNullable(journal), trainer, before);
      done = steps(trainer, checkpoints, observer, stop, before, afterStep);
    }
    engine.awaitSave();
    if (done < steps()) {
      if (leads) {
        say(
            "Stopped after step %d. To go on, run the job again with --output %s --set train.resume=true"
                .formatted(done, output.path()));
      }
      return false;
    }
    if (leads) {
      lead(site, engine, observer);
    } else {
      follow(engine, observer);
    }
    return true;
  }

  /** The engine compares what it uses itself. This adds the data, the steps and the saves. */
  private void requireSameJob(Site site) {
    List<String> lines = new ArrayList<>();
    RunState.order(job, samples).forEach((key, value) -> lines.add(key + " " + value));
    lines.add(
        "train.resume " + start.newest() + start.checkpoint().map(_ -> " with a path").orElse(""));
    job.resolved().report().rows().stream()
        .filter(row -> row.effect() != Report.Effect.IGNORED && !row.key().matches(LOCAL_KEYS))
        .map(row -> row.key() + " " + row.value())
        .sorted()
        .forEach(lines::add);
    site.requireSameJob(lines);
  }

  private long steps(
      RankTrainer trainer,
      RunCheckpoints checkpoints,
      Observer observer,
      StopPoint stop,
      long before,
      LongConsumer afterStep) {
    Termination.onSignal(stop::request);
    long done = before;
    while (done < steps() && stop.mayBegin(done + 1)) {
      StepMetrics metrics = trainer.step();
      done = metrics.step();
      observer.after(metrics);
      afterStep.accept(done);
      if (checkpoints.isDue(done)) {
        observer.sync();
        checkpoints.save(done);
      }
    }
    if (done < steps()) {
      observer.sync();
      checkpoints.save(done);
    }
    return done;
  }

  int steps() {
    return job.config().job().train().steps();
  }

  private void lead(Site site, Engine engine, Observer observer) {
    String summary = Summary.json(job, site, engine);
    if (job.resolved().prefetch().trace()) {
      write(output.trace(), engine.trace());
      engine.describeGraph().ifPresent(graph -> write(output.graph(), graph));
    }
    if (job.config().job().train().export()) {
      ModelWriter.write(job.model(), engine::readWeights, output.model(), job.export(samples));
    }
    observer.finish();
    // Last, so that a summary stands for a whole run.
    write(output.summary(), summary);
    console.print("\n" + Summary.memoryTable(job, engine.footprint()));
    say("\nThe run is in " + output.path());
  }

  /** Makes the collective calls of {@link #lead}. */
  private void follow(Engine engine, Observer observer) {
    if (job.resolved().prefetch().trace()) {
      engine.trace();
    }
    if (job.config().job().train().export()) {
      ModelWriter.assist(job.model(), engine::readWeights);
    }
    observer.finish();
  }

  void say(String line) {
    console.println(line);
    console.flush();
  }

  static void write(Path file, String text) {
    try {
      Files.writeString(file, text);
    } catch (IOException e) {
      throw new RunFailedException("cannot write " + file + ": " + e.getMessage(), e);
    }
  }
}
