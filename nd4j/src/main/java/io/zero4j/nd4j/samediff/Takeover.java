package io.zero4j.nd4j.samediff;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.Averaging;
import io.zero4j.nd4j.deal.Gaps;
import io.zero4j.nd4j.shard.Handover;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Steps;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.StepResult;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Set;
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
import org.nd4j.linalg.api.ops.impl.shape.Gather;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** The listener through which the engine trains a graph while SameDiff's own {@code fit} runs. */
public final class Takeover extends BaseListener
    implements Steps.Client, Gaps.Listener, AutoCloseable {
  private static final String GRADIENTS = "grad";

  private final SameDiff graph;
  private final SameDiff gradients;
  private final ShardedTrainingConfig training;
  private final Variables variables;
  private final Shards shards;
  private final Joining joining;
  private final Handover handover;
  private final Steps steps;
  private final UpdateListeners updateListeners = new UpdateListeners();
  private final Runnable closer = this::close;

  private boolean inSession;
  private boolean amidBatches;

  private Gaps.@Nullable Listener gapsBeforeEvaluation;
  private double count;
  private double @Nullable [] losses;

  /** Moves a graph's variables and updater state into an engine. All ranks call this together. */
  public Takeover(SameDiff graph, @Nullable Averaging stated, ZeroConfig config, Rank rank) {
    Supported.requireCpu(rank);
    SameDiffRepairs.apply();
    this.graph = graph;
    gradients = prepare(graph, rank);
    training =
        new ShardedTrainingConfig(graph.getTrainingConfig(), this::listen, () -> steps().inPass());
    variables = new Variables(graph, training::recipe, () -> inSession, config, rank);
    shards = variables.shards();
    // One batch in a step gives the same update, whatever it is weighed by.
    joining =
        shards.splitsBatches()
            ? shards.closingOnFailure(() -> LossForm.of(graph, stated))
            : Joining.of(Objects.requireNonNullElse(stated, Averaging.NONE));
    handover = new Handover(shards);
    steps = new Steps(shards, this, joining.averagesGradients(), graph.getLossVariables().size());
    shards.closingOnFailure(this::install);
    rank.leftOpen().add(closer);
  }

  /** Checks the graph, and returns its gradient function. */
  private static SameDiff prepare(SameDiff graph, Rank rank) {
    if (graph.getTrainingConfig() == null
        || graph.getTrainingConfig() instanceof ShardedTrainingConfig) {
      throw new BadInputException(
          graph.getTrainingConfig() == null
              ? "the graph has no training config: call setTrainingConfig before wrapping it"
              : "the graph is wrapped already: wrap the result of consolidate()");
    }
    String identity = ProcessHandle.current().pid() + " " + System.identityHashCode(graph);
    if (Set.copyOf(rank.site().share(identity)).size() < rank.count()) {
      throw new BadInputException(
          "two ranks were given the same SameDiff: build one inside each rank");
    }
    List<String> lines = new ArrayList<>();
    graph
        .getOps()
        .values()
        .forEach(op -> lines.add("the op " + op.getOp().opName() + " of " + op.getInputsToOp()));
    lines.add(graph.isInitializedTraining() ? "updater state" : "no updater state");
    Supported.requireSame("graphs", lines, rank);
    graph.getSessions().clear();
    if (graph.getFunction(GRADIENTS) != null
        && graph.getOps().values().stream().anyMatch(op -> op.getOp() instanceof Gather)) {
      // This drops the gradient function, which may be from before the repairs.
      graph.setLossVariables(graph.getLossVariables().toArray(String[]::new));
    }
    if (graph.getFunction(GRADIENTS) == null) {
      graph.createGradFunction();
    }
    return graph.getFunction(GRADIENTS);
  }

  private void install() {
    if (graph.isInitializedTraining()) {
      variables.importState(training.recipe().updater());
    }
    variables.install(graph);
    variables.install(gradients);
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
    if (graph.getTrainingConfig() != training || graph.getFunction(GRADIENTS) != gradients) {
      throw Supported.refusal(
          "replacing the training config or the gradient function",
          "change getTrainingConfig(), or consolidate and wrap again");
    }
    if (operation == Operation.TRAINING && steps.inPass() && !handover.hasBegun()) {
      // SameDiff tells no listener of a batch that failed.
      endSession();
      steps.abandon();
    }
    if (operation == Operation.TRAINING) {
      updateListeners.lookIn(graph, this);
    }
    shards.loans().writeBack();
    inSession = operation != Operation.TRAINING;
    if (operation == Operation.EVALUATION || operation == Operation.INFERENCE) {
      gapsBeforeEvaluation = Gaps.listener().orElse(null);
      Gaps.skipWithin(SameDiff.class);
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
          Gaps.tell(null);
          shards.endListening();
        }
      }
      case EVALUATION, INFERENCE -> {
        Gaps.tell(gapsBeforeEvaluation);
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
    Gaps.tell(this);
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
    count = joining.averaging().count(batch);
    if (shards.releasesWeights() && shards.rank().count() > 1) {
      // Other ranks' listeners may still be running the graph, after a batch that this one sat out.
      steps.admit(() -> {});
    }
    variables.installUpdaters(updateListeners::before);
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
    boolean views = op.getOp() instanceof org.nd4j.linalg.api.ops.impl.shape.CreateView;
    Objects.requireNonNullElse(op.getInputsToOp(), List.<String>of())
        .forEach(input -> variables.find(input).ifPresent(variable -> variable.release(views)));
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
      handover.add(leased.tensor(), gradient, joining.averagesGradients() ? count : 1);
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
    if (at.operation() != Operation.TRAINING) {
      return;
    }
    endSession();
    handover.end();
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
    Gaps.skipWithin(SameDiff.class);
    steps.endData();
    amidBatches = false;
    return ListenerResponse.CONTINUE;
  }

  @Override
  public void gap() {
    steps.sitOut();
  }

  @Override
  public void nothingButGaps() {
    Gaps.tell(null);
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

  public Steps steps() {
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
      losses[i] = figures[i] / (joining.averagesLosses() ? total : 1);
    }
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
    Gaps.tell(null);
    endSession();
    variables.all().forEach(LeasedVariable::close);
    shards.close();
  }
}
