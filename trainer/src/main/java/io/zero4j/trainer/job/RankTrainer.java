package io.zero4j.trainer.job;

import io.zero4j.engine.Assembly;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.StepResult;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.StepMetrics;

/** One rank's engine, model and data, ready to step. All ranks make the same calls. */
public final class RankTrainer implements AutoCloseable {
  private final Feed feed;
  private final Engine engine;
  private final long tokensPerStep;
  private long lastEndNanos;

  /** Takes the rank's memory, and makes its first weights. */
  public RankTrainer(TrainingJob job, Site site, Samples samples) {
    MemoryArena arena = new MemoryArena();
    tokensPerStep = job.tokensPerStep();
    feed = new Feed(job, site.world().rank(), samples, arena);
    engine =
        Assembly.open(site, job.model().units(), job.resolved(), arena, (double) tokensPerStep);
    lastEndNanos = System.nanoTime();
  }

  /** Runs the next optimizer step to its end. */
  public StepMetrics step() {
    StepResult result = engine.train(feed);
    feed.readAhead(engine.lanes());
    double loss = result.loss();
    long end = System.nanoTime();
    double millis = (end - lastEndNanos) / 1e6;
    lastEndNanos = end;
    return new StepMetrics(
        result.step(),
        loss,
        result.gradientNorm(),
        result.learningRate(),
        result.skipped(),
        millis,
        tokensPerStep);
  }

  /** Before the first step: goes on after {@code position} samples. */
  void startAt(long position) {
    feed.startAt(position);
    lastEndNanos = System.nanoTime();
  }

  /** The samples that all ranks have trained on. */
  long position() {
    return feed.position();
  }

  public Engine engine() {
    return engine;
  }

  @Override
  public void close() {
    engine.close();
  }
}
