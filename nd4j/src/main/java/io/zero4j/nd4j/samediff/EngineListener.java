package io.zero4j.nd4j.samediff;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.Averaging;
import io.zero4j.nd4j.sampler.EmptyBatches;
import io.zero4j.nd4j.sampler.SourceCheck;
import io.zero4j.nd4j.shard.GradientQueue;
import io.zero4j.nd4j.shard.KernelChoice;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.StepCounter;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.StepResult;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.nd4j.autodiff.listeners.At;
import org.nd4j.autodiff.listeners.BaseListener;
import org.nd4j.autodiff.listeners.ListenerResponse;
import org.nd4j.autodiff.listeners.Loss;
import org.nd4j.autodiff.listeners.Operation;
import org.nd4j.autodiff.listeners.records.LossCurve;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.autodiff.samediff.internal.Variable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.OpContext;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** The listener through which the engine trains a graph while SameDiff's own {@code fit} runs. */
public final class EngineListener extends BaseListener
    implements StepCounter.Client, EmptyBatches.Listener, AutoCloseable {

  private final SameDiff graph;
  private final SameDiff gradients;
  private final ShardedTrainingConfig training;
  private final Variables variables;
  private final Shards shards;
  private final LossReduction reduction;
  private final GradientQueue gradientQueue;
  private final StepCounter steps;
  private final @Nullable LoweredFit lowered;
  private final UpdateListeners updateListeners = new UpdateListeners();
  private final Runnable closer = this::close;

  private final boolean sharesJvm;
  private boolean inEpoch;
  private boolean inSession;
  private boolean amidBatches;

  /** A lowered graph's batch, until all listeners have heard of it. */
  private @Nullable MultiDataSet waiting;

  private EmptyBatches.@Nullable Listener gapsBeforeEvaluation;
  private double count;
  private double @Nullable [] losses;

  /** Moves a graph's variables and updater state into an engine. All ranks call this together. */
  public EngineListener(SameDiff graph, @Nullable Averaging stated, ZeroConfig config, Rank rank) {
    Supported.requireCpuBackend();
    SameDiffRepairs.apply();
    this.graph = graph;
    SameDiff differentiated = GradientFunctions.prepare(graph, rank);
    training =
        new ShardedTrainingConfig(graph.getTrainingConfig(), this::listen, () -> steps().inPass());
    variables = new Variables(graph, training::updateSpec, () -> inSession, config, rank);
    shards = variables.shards();
    // One batch in a step gives the same update, whatever it is weighed by.
    reduction =
        shards.splitsBatches()
            ? shards.closingOnFailure(() -> LossForm.of(graph, stated))
            : LossReduction.of(Objects.requireNonNullElse(stated, Averaging.NONE));
    sharesJvm = shards.closingOnFailure(() -> SourceCheck.sharesJvm(rank));
    gradientQueue = new GradientQueue(shards);
    steps =
        new StepCounter(
            shards, this, reduction.averagesGradients(), graph.getLossVariables().size());
    lowered =
        shards.kernels() == KernelChoice.ND4J
            ? null
            : shards.closingOnFailure(() -> new LoweredFit(graph, shards, steps, reduction));
    gradients = lowered == null ? differentiated : GradientFunctions.hollowOut(graph);
    shards.closingOnFailure(this::install);
    rank.leftOpen().add(closer);
  }

  private void install() {
    if (graph.isInitializedTraining()) {
      variables.importState(training.updateSpec().updater());
    }
    variables.install(graph);
    if (lowered == null) {
      variables.install(gradients);
    }
    graph.setTrainingConfig(training);
    if (graph.isInitializedTraining()) {
      variables.installUpdaters(updateListeners::before);
    }
    listen();
    if (shards.rank().index() > 0) {
      shards.seed(Nd4j.getRandom().getSeed());
    }
  }

  /** Comes back if {@code setListeners} has put this listener out. */
  private void listen() {
    if (!graph.getListeners().contains(this)) {
      graph.getListeners().addFirst(this);
    }
  }

  @Override
  public boolean isActive(Operation operation) {
    return true;
  }

  @Override
  @SuppressWarnings("ReferenceEquality")
  public void operationStart(SameDiff running, Operation operation) {
    shards.requireOpen();
    if (graph.getTrainingConfig() != training
        || graph.getFunction(GradientFunctions.NAME) != gradients) {
      throw Supported.refusal(
          "replacing the training config or the gradient function",
          "change getTrainingConfig(), or consolidate and wrap again");
    }
    if (lowered != null) {
      training.demand(List.of());
      lowered.start(running, operation);
    }
    if (operation == Operation.TRAINING && steps.inPass() && !gradientQueue.hasBegun()) {
      // SameDiff tells no listener of a batch that failed.
      endSession();
      steps.abandon();
    }
    if (operation == Operation.TRAINING) {
      inEpoch = false;
      updateListeners.lookIn(graph);
    }
    shards.weightCopies().writeBack();
    inSession = lowered == null && operation != Operation.TRAINING;
    if (operation == Operation.EVALUATION || operation == Operation.INFERENCE) {
      gapsBeforeEvaluation = EmptyBatches.listener().orElse(null);
      EmptyBatches.skipWhile(SameDiffLoops::isEvaluating);
    }
  }

  @Override
  @SuppressWarnings("ReferenceEquality")
  public void operationEnd(SameDiff running, Operation operation) {
    endSession();
    switch (operation) {
      case TRAINING -> {
        // calculateGradients counts as training too, but runs the gradient function.
        if (running == graph) {
          amidBatches = false;
          SourceCheck.of(shards.rank()).loopEnded();
          EmptyBatches.tell(null);
          shards.endListening();
        }
      }
      case EVALUATION, INFERENCE -> {
        EmptyBatches.tell(gapsBeforeEvaluation);
        endEvaluation();
      }
      case TRAINING_VALIDATION -> endEvaluation();
    }
  }

  /**
   * Lets ranks have different numbers of batches. Amid training, a rank without rows calls no
   * listener.
   */
  private void endEvaluation() {
    if (!amidBatches) {
      shards.endEvaluation();
    }
  }

  @Override
  public void epochStart(SameDiff running, At at) {
    inEpoch = true;
    EmptyBatches.tell(this);
  }

  @Override
  public void iterationStart(SameDiff running, At at, MultiDataSet batch, long etlMillis) {
    if (at.operation() != Operation.TRAINING) {
      return;
    }
    if (batch.getFeatures() == null) {
      throw new BadInputException(
          "SameDiff cannot fit an empty batch: deal batches with Batches, and pass fit the iterator");
    }
    if (inEpoch && sharesJvm) {
      SourceCheck.of(shards.rank()).requireDealt();
    }
    count = reduction.averaging().count(batch);
    variables.installUpdaters(updateListeners::before);
    if (lowered != null) {
      waiting = batch;
      training.demand(List.of(GradientFunctions.END));
      return;
    }
    if (shards.releasesWeights() && shards.rank().count() > 1) {
      // Other ranks' listeners may still be running the graph, after a batch that this one sat out.
      steps.admit(() -> {});
    }
    steps.begin();
    amidBatches = true;
    inSession = true;
  }

  @Override
  public void opExecution(
      SameDiff running,
      At at,
      MultiDataSet batch,
      SameDiffOp op,
      OpContext context,
      INDArray[] outputs) {
    if (lowered != null && at.operation() == Operation.TRAINING) {
      fitWaiting(lowered);
      lowered.loss(op.getOutputsOfOp().getFirst()).ifPresent(outputs[0]::assign);
      return;
    }
    boolean views = op.getOp() instanceof org.nd4j.linalg.api.ops.impl.shape.CreateView;
    Objects.requireNonNullElse(op.getInputsToOp(), List.<String>of())
        .forEach(input -> variables.find(input).ifPresent(variable -> variable.release(views)));
  }

  private void fitWaiting(LoweredFit kernels) {
    MultiDataSet batch = waiting;
    if (batch != null) {
      training.demand(List.of());
      amidBatches = true;
      try {
        kernels.fit(batch, count);
      } finally {
        waiting = null;
      }
    }
  }

  @Override
  public void preUpdate(SameDiff running, At at, Variable variable, INDArray gradient) {
    LeasedVariable leased = variables.find(variable.getName()).orElseThrow();
    leased.replaceUpdate(() -> handOver(leased, variable, gradient));
  }

  private void handOver(LeasedVariable leased, Variable variable, INDArray gradient) {
    updateListeners.requireUnchanged(variable.getName(), gradient);
    // A mean over nothing has no gradient, whatever SameDiff made of it.
    if (count > 0) {
      gradientQueue.add(leased.tensor(), gradient, reduction.averagesGradients() ? count : 1);
    }

    List<String> readers =
        Objects.requireNonNull(
                gradients.getVariables().get(variable.getVariable().getGradient().name()))
            .getInputsForOp();
    if (!updateListeners.arePresent() && (readers == null || readers.isEmpty())) {
      // SameDiff would keep every gradient until the end of the pass.
      gradient.close();
    }
  }

  @Override
  public void iterationDone(SameDiff running, At at, MultiDataSet batch, Loss loss) {
    if (at.operation() != Operation.TRAINING || lowered != null) {
      return;
    }
    endSession();
    gradientQueue.end();
    losses = loss.getLosses();
    steps.end(
        count, Arrays.stream(loss.getLosses()).map(each -> count > 0 ? each * count : 0).toArray());
    losses = null;
  }

  private void endSession() {
    inSession = false;
    variables.all().forEach(variable -> variable.release(true));
  }

  @Override
  public ListenerResponse epochEnd(SameDiff running, At at, LossCurve curve, long millis) {
    // Until the next epoch there may be validation, whose gaps are no steps.
    EmptyBatches.skipWhile(this::isInLoop);
    steps.endData();
    if (lowered != null) {
      lowered.endEpoch(curve);
    }
    amidBatches = false;
    return ListenerResponse.CONTINUE;
  }

  @Override
  public boolean isInLoop() {
    return SameDiffLoops.isFitting(graph);
  }

  @Override
  public void gap() {
    steps.sitOut();
  }

  @Override
  public void nothingButGaps() {
    EmptyBatches.tell(null);
    throw new BadInputException(
        shards.rank()
            + " got no rows in a whole epoch, which SameDiff cannot fit: use larger batches or fewer ranks");
  }

  @Override
  public int iteration() {
    return training.updates();
  }

  @Override
  public int epoch() {
    return training.getEpochCount();
  }

  public StepCounter steps() {
    return steps;
  }

  @Override
  public void resume(int iteration, int epoch) {
    variables.installUpdaters(updateListeners::before);
    training.setIterationCount(iteration);
    training.setEpochCount(epoch);
  }

  @Override
  public void stepped(StepResult result, double total, double[] figures) {
    variables.installUpdaters(updateListeners::before);
    training.countUpdate(losses != null);
    for (int i = 0; losses != null && i < figures.length; i++) {
      losses[i] = figures[i] / (reduction.averagesLosses() ? total : 1);
    }
  }

  @Override
  public boolean holdsBatches() {
    return lowered != null && lowered.holdsBatches();
  }

  @Override
  public boolean joinProgram() {
    return Objects.requireNonNull(lowered).fitNothing();
  }

  @Override
  public void issued(StepResult result) {
    variables.installUpdaters(updateListeners::before);
    training.countUpdate(waiting != null);
    Objects.requireNonNull(lowered).issued(result);
  }

  public KernelChoice kernels() {
    return shards.kernels();
  }

  /** A plain copy of the graph. */
  public SameDiff consolidate(boolean withUpdaterState) {
    shards.requireOpen();
    if (withUpdaterState && shards.usesConfigOptimizer()) {
      throw Supported.refusal(
          "exporting the state of the config's optimizer",
          "SameDiff has no updater to take it, so leave the updater state out");
    }
    endSession();
    try {
      return SameDiff.fromFlatBuffers(graph.asFlatBuffers(withUpdaterState));
    } catch (IOException failure) {
      throw new RunFailedException("SameDiff cannot copy the graph: " + failure, failure);
    }
  }

  @Override
  public void close() {
    shards.rank().leftOpen().remove(closer);
    EmptyBatches.tell(null);
    endSession();
    variables.all().forEach(LeasedVariable::close);
    shards.close();
  }
}
