package io.zero4j.trainer.job;

import io.zero4j.engine.Assembly;
import io.zero4j.graph.compile.InputPipeline;
import io.zero4j.models.TrainingPass;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.StepResult;
import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.HeldOutLoss;
import io.zero4j.trainer.output.StepMetrics;
import java.util.OptionalInt;
import java.util.stream.LongStream;

/** One rank's engine, model and data, ready to step. All ranks make the same calls. */
public final class RankTrainer implements AutoCloseable {
  private final Samples samples;
  private final InputPipeline feed;
  private final Inference inference;
  private final Engine engine;
  private final long tokensPerStep;
  private long lastEndNanos;
  private double lossScale = 1;

  /** Takes the rank's memory, and makes its first weights. */
  public RankTrainer(TrainingJob job, Site site, Samples samples) {
    this.samples = samples;
    MemoryArena arena = new MemoryArena();
    tokensPerStep = job.tokensPerStep();
    int rows = job.batch().micro();
    long seed = job.config().job().train().seed();
    TrainingPass pass =
        job.model()
            .pass(
                arena,
                job.type(),
                rows,
                job.sequenceLength(),
                job.config().job().model().recompute());
    InputPipeline.Reader reader =
        (pinned, first) ->
            pass.describe(
                pinned,
                LongStream.range(first, first + rows).mapToObj(samples::read).toList(),
                seed,
                first);
    feed =
        new InputPipeline(
            pass.input(),
            pass::run,
            reader,
            new InputPipeline.Share(site.world().rank(), job.ranks(), rows),
            arena);
    inference = new Inference(job, site, pass, arena);
    engine =
        Assembly.open(site, job.model().units(), job.resolved(), arena, (double) tokensPerStep);
    lastEndNanos = System.nanoTime();
  }

  /** Runs the next optimizer step to its end. */
  public StepMetrics step() {
    long first = feed.position();
    StepResult result = engine.train(feed);
    feed.readAhead(engine.lanes());
    long tokens = samples.tokens(first, Math.toIntExact(feed.position() - first));
    double loss = result.loss();
    lossScale = result.lossScale();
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
        tokens,
        1 - (double) tokens / tokensPerStep);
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

  /** The loss scale of the latest step. */
  double lossScale() {
    return lossScale;
  }

  /** See {@link Inference#evaluate}. Its time counts for no step. */
  HeldOutLoss evaluate(Rows rows, long step) {
    HeldOutLoss loss = inference.evaluate(engine, rows, step);
    lastEndNanos = System.nanoTime();
    return loss;
  }

  /** See {@link Inference#generate}. */
  int[] generate(int[] prompt, int most, OptionalInt end) {
    return inference.generate(engine, prompt, most, end);
  }

  public Engine engine() {
    return engine;
  }

  @Override
  public void close() {
    engine.close();
  }
}
