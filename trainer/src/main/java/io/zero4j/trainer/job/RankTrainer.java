package io.zero4j.trainer.job;

import io.zero4j.engine.EngineFactory;
import io.zero4j.graph.compile.ExpertLoad;
import io.zero4j.graph.compile.InputPipeline;
import io.zero4j.models.TrainingPass;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.control.IssuedStep;
import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.HeldOutLoss;
import io.zero4j.trainer.output.StepMetrics;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.function.BooleanSupplier;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** One rank's engine, model and data, ready to step. All ranks make the same calls. */
public final class RankTrainer implements AutoCloseable {
  /** The first step runs op by op, and the second is captured. */
  private static final int FIRST_STEADY_STEP = 3;

  /** Beside a longer step the host's work is nothing, while a stop signal would wait for two. */
  private static final double LONGEST_MILLIS_TO_RUN_AHEAD = 1000;

  /** A step that the device has, and the samples that all ranks have trained on after it. */
  private record InFlight(IssuedStep step, long position, long tokens) {}

  private final RankLocation location;
  private final Samples samples;
  private final InputPipeline feed;
  private final Inference inference;
  private final Engine engine;
  private final Optional<ExpertLoad> expertLoad;
  private final long tokensPerStep;
  private @Nullable InFlight ahead;
  private long stepsPaced;
  private boolean runsAhead;
  private long position;
  private long lastEndNanos;

  /** The same moment on the device's clock; empty unless it is the end of a step. */
  private OptionalLong lastEndOnDevice = OptionalLong.empty();

  private double lossScale = 1;

  /** Takes the rank's memory, and makes its first weights. */
  public RankTrainer(TrainingJob job, RankLocation location, Samples samples) {
    this.location = location;
    this.samples = samples;
    MemoryArena arena = new MemoryArena();
    tokensPerStep = job.tokensPerStep();
    int rows = job.batch().micro();
    long seed = job.config().job().train().seed();
    TrainingPass pass = job.pass(arena);
    // A head that is split sends figures for each of its rows, and traffic must be as planned.
    if (job.mesh().tensor() == 1) {
      samples.rows().mostCounted().ifPresent(pass::skipUncounted);
    }
    InputPipeline.Reader reader =
        (pinned, first) ->
            pass.describe(
                pinned,
                LongStream.range(first, first + rows).mapToObj(samples::read).toList(),
                seed,
                first);
    feed = new InputPipeline(pass.input(), pass::run, reader, job.shareOf(location), arena);
    expertLoad = pass.expertLoad();
    inference = new Inference(job, location, pass, arena);
    engine =
        EngineFactory.open(
            location, job.model().units(), job.resolved(), arena, (double) tokensPerStep);
    lastEndNanos = System.nanoTime();
  }

  /** Runs the next optimizer step to its end. */
  public StepMetrics step() {
    return await(takeOrIssue());
  }

  /**
   * The same, but first issues the following step if that pays, so that the device need not wait
   * for the host between them. The next call then returns that step.
   *
   * @param followsAtOnce whether another step is sure to follow, with nothing between them that
   *     reads the weights; the same on all ranks
   */
  StepMetrics step(BooleanSupplier followsAtOnce) {
    InFlight current = takeOrIssue();
    // A step after a pause is timed by the host, which must then be there when it ends.
    if (runsAhead && lastEndOnDevice.isPresent() && followsAtOnce.getAsBoolean()) {
      ahead = issue();
    }
    StepMetrics metrics = await(current);
    if (++stepsPaced == FIRST_STEADY_STEP) {
      runsAhead =
          location.share("pace of the steps", Double.toString(metrics.millis())).stream()
              .allMatch(millis -> Double.parseDouble(millis) < LONGEST_MILLIS_TO_RUN_AHEAD);
    }
    return metrics;
  }

  private InFlight takeOrIssue() {
    InFlight next = ahead == null ? issue() : ahead;
    ahead = null;
    return next;
  }

  private InFlight issue() {
    long first = feed.position();
    IssuedStep step = engine.train(feed);
    expertLoad.ifPresent(load -> load.send(engine.lanes()));
    feed.readAhead(engine.lanes());
    long tokens = samples.tokens(first, Math.toIntExact(feed.position() - first));
    return new InFlight(step, feed.position(), tokens);
  }

  private StepMetrics await(InFlight issued) {
    IssuedStep step = issued.step;
    long endOnDevice = step.endNanos();
    long end = System.nanoTime();
    long onDevice = endOnDevice - lastEndOnDevice.orElse(endOnDevice);
    double millis = (onDevice > 0 ? onDevice : end - lastEndNanos) / 1e6;
    lastEndNanos = end;
    lastEndOnDevice = OptionalLong.of(endOnDevice);
    lossScale = step.lossScale();
    position = issued.position;
    return new StepMetrics(
        step.step(),
        step.loss(),
        step.gradientNorm(),
        step.learningRate(),
        step.skipped(),
        millis,
        issued.tokens,
        1 - (double) issued.tokens / tokensPerStep,
        expertLoad.map(load -> load.receive(engine.lanes())).orElse(List.of()));
  }

  /** The time up to now counts for no step. */
  private void restartClock() {
    lastEndNanos = System.nanoTime();
    lastEndOnDevice = OptionalLong.empty();
  }

  /** Before the first step: goes on after {@code position} samples. */
  void startAt(long position) {
    feed.startAt(position);
    this.position = position;
    restartClock();
  }

  /** The samples that all ranks have trained on, up to the latest step that was returned. */
  long position() {
    return position;
  }

  /** The loss scale of the latest step. */
  double lossScale() {
    return lossScale;
  }

  /** See {@link Inference#evaluate}. Its time counts for no step. */
  HeldOutLoss evaluate(Rows rows, long step) {
    if (ahead != null) {
      throw new IllegalStateException("the weights are no longer those of step " + step);
    }
    HeldOutLoss loss = inference.evaluate(engine, rows, step);
    restartClock();
    return loss;
  }

  /** See {@link Inference#generate}. */
  int[] generate(int[] prompt, int most, Set<Integer> ends) {
    return inference.generate(engine, prompt, most, ends);
  }

  public Engine engine() {
    return engine;
  }

  @Override
  public void close() {
    engine.close();
  }
}
