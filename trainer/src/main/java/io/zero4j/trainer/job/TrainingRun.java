package io.zero4j.trainer.job;

import io.zero4j.engine.config.Job;
import io.zero4j.models.ModelWriter;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Site;
import io.zero4j.sharding.Engine;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.MetricsLog;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.Progress;
import io.zero4j.trainer.output.StepMetrics;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * A job from its first weights to its last file. Every rank runs it; rank 0 alone writes and
 * speaks.
 *
 * @param overwrite whether an earlier run in {@code output} is replaced
 * @param terminal whether {@code console} can show a progress bar
 */
public record TrainingRun(
    TrainingJob job,
    Samples samples,
    OutputFolder output,
    boolean overwrite,
    PrintWriter console,
    boolean terminal) {
  private static final int DEFAULT_STEPS_PER_LINE = 10;

  public void on(Site site) {
    try (RankTrainer trainer = new RankTrainer(job, site, samples)) {
      if (site.world().rank() == 0) {
        lead(site, trainer);
      } else {
        follow(trainer);
      }
    }
  }

  private void lead(Site site, RankTrainer trainer) {
    Engine engine = trainer.engine();
    Job.Train train = job.config().job().train();
    engine.notes().forEach(console::println);
    console.flush();
    int stepsPerLine = job.resolved().stepsPerPrint().orElse(DEFAULT_STEPS_PER_LINE);
    try (MetricsLog log = output.begin(overwrite);
        Progress progress = new Progress(console, terminal, train.steps(), stepsPerLine)) {
      for (int step = 0; step < train.steps(); step++) {
        StepMetrics metrics = trainer.step();
        log.append(metrics);
        progress.show(metrics);
      }
    }
    String summary = Summary.json(job, site, engine);
    if (job.resolved().prefetch().trace()) {
      write(output.trace(), engine.trace());
      engine.describeGraph().ifPresent(graph -> write(output.graph(), graph));
    }
    if (train.export()) {
      ModelWriter.write(job.model(), engine::readWeights, output.model());
    }
    // Last, so that a summary stands for a whole run.
    write(output.summary(), summary);
    console.print("\n" + Summary.memoryTable(job, engine.footprint()));
    console.println("\nThe run is in " + output.path());
    console.flush();
  }

  /** Makes the collective calls of {@link #lead}. */
  private void follow(RankTrainer trainer) {
    Job.Train train = job.config().job().train();
    for (int step = 0; step < train.steps(); step++) {
      trainer.step();
    }
    if (job.resolved().prefetch().trace()) {
      trainer.engine().trace();
    }
    if (train.export()) {
      ModelWriter.assist(job.model(), trainer.engine()::readWeights);
    }
  }

  private static void write(Path file, String text) {
    try {
      Files.writeString(file, text);
    } catch (IOException e) {
      throw new RunFailedException("cannot write " + file + ": " + e.getMessage(), e);
    }
  }
}
