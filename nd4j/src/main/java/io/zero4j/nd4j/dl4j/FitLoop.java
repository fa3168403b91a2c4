package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.sampler.EmptyBatches;
import io.zero4j.nd4j.sampler.SourceCheck;
import io.zero4j.nd4j.shard.KernelChoice;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.StepCounter;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.standin.PassState;
import io.zero4j.nd4j.standin.StandIns;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.StepResult;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.deeplearning4j.exception.DL4JInvalidInputException;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.Solver;
import org.deeplearning4j.optimize.api.ConvexOptimizer;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.AsyncMultiDataSetIterator;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.factory.Nd4j;

/** The batches, epochs and evaluations of a sharded network or graph. */
public final class FitLoop implements StepCounter.Client {
  /** The loss, the regularization score, and the passes that reported it. */
  private static final int FIGURES = 3;

  private final Dl4jModel<?> host;
  private final Model model;
  private final Shards shards;
  private final PassState pass;
  private final StandIns standIns;
  private final StepCounter steps;
  private final BatchValidation validation;
  private final LearningRates rates;
  private final Consumer<RankBatch> stockFit;

  /** Batch norm needs all rows of a step at once, so its micro-batches wait here for the last. */
  private final boolean mergesBatches;

  private final List<RankBatch> held = new ArrayList<>();
  private final @Nullable LoweredModel lowered;
  private final Predictions predictions;
  private boolean hadRows;

  FitLoop(
      Dl4jModel<?> host,
      Shards shards,
      PassState pass,
      StandIns standIns,
      Consumer<RankBatch> stockFit) {
    this.host = host;
    this.model = host.model();
    this.shards = shards;
    this.pass = pass;
    this.standIns = standIns;
    this.stockFit = stockFit;
    steps = new StepCounter(shards, this, averages(), FIGURES);
    rates = new LearningRates(host);
    lowered = shards.kernels() == KernelChoice.ND4J ? null : new LoweredModel(host, shards, steps);
    predictions =
        new Predictions(
            host,
            shards,
            standIns::install,
            lowered != null && shards.kernels() == KernelChoice.ZERO4J
                ? lowered.inference()
                : null);
    mergesBatches =
        shards.accumulation() > 1
            && host.parts().stream().anyMatch(ParameterizedLayer::usesBatchStatistics);
    validation =
        new BatchValidation(
            host,
            shards.rank(),
            shards.splitsBatches()
                ? Configurations.requireSplittable(host.configuration())
                : List.of());
  }

  LearningRates rates() {
    return rates;
  }

  private boolean averages() {
    return model.conf().isMiniBatch();
  }

  public Predictions predictions() {
    return predictions;
  }

  /** The steps so far, for checkpoints. */
  public StepCounter steps() {
    return steps;
  }

  /** Takes the place of DL4J's solver, so that its own {@code fit} makes sharded steps. */
  public Solver solver() {
    return new Solver() {
      @Override
      public void optimize(LayerWorkspaceMgr workspaces) {
        train();
      }

      @Override
      public ConvexOptimizer getOptimizer() {
        throw Supported.refusal(
            "access to DL4J's optimizer or its live updater",
            "their state is in the engine, so use setLearningRate, save, or consolidate(true) for a copy");
      }
    };
  }

  /** Fits one batch with DL4J's own code, or sits it out if it has no rows. */
  public void fitBatch(RankBatch batch) {
    shards.requireOpen();
    if (mergesBatches) {
      hold(batch);
      return;
    }
    if (batch.rows() > 0) {
      admit(() -> check(batch));
    }
    fitAdmitted(batch);
  }

  /** Where the lowering turns a batch down, DL4J says first whether it suits the model at all. */
  private void check(RankBatch batch) {
    host.requireOwnMasks(batch);
    if (lowered == null) {
      validation.run(batch);
    } else {
      lowered.check(batch, () -> predictions.leavingToNd4j(() -> validation.run(batch)));
    }
  }

  private void fitAdmitted(RankBatch batch) {
    if (batch.rows() > 0 && (lowered == null || !lowered.fit(batch))) {
      standIns.install();
      stockFit.accept(batch);
    }
    if (host.truncatesTime()) {
      steps.endBatch((double) batch.rows());
      if (lowered != null) {
        lowered.endSegments();
      }
    } else if (batch.rows() == 0) {
      steps.sitOut();
    }
  }

  private void hold(RankBatch batch) {
    admit(batch.rows() > 0 ? () -> check(batch) : () -> {});
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      held.add(batch.rows() > 0 ? batch.map(INDArray::dup) : RankBatch.EMPTY);
    }
    if (held.size() == shards.accumulation()) {
      List<RankBatch> withRows = held.stream().filter(each -> each.rows() > 0).toList();
      held.clear();
      AtomicReference<RankBatch> merged = new AtomicReference<>(RankBatch.EMPTY);
      admit(
          () -> {
            if (!withRows.isEmpty()) {
              merged.set(merge(withRows));
              check(Objects.requireNonNull(merged.get()));
            }
          });
      fitAdmitted(Objects.requireNonNull(merged.get()));
    }
  }

  private static RankBatch merge(List<RankBatch> batches) {
    try {
      return RankBatch.merge(batches);
    } catch (RuntimeException failure) {
      throw new BadInputException(
          "no rank has fitted this step, because batch norm needs its batches as one, and they cannot be merged: "
              + failure.getMessage()
              + ". Give them one shape, or set gradient_accumulation_steps to 1",
          failure);
    }
  }

  private void admit(Runnable check) {
    try {
      steps.admit(check);
    } catch (BadInputException refused) {
      // Several ranks throw one type between them; a single one throws what a plain model would.
      throw shards.rank().count() == 1
              && refused.getCause() instanceof DL4JInvalidInputException own
          ? own
          : refused;
    }
  }

  private void train() {
    int rows = model.batchSize();
    steps.begin();
    pass.begin(rows);
    double penalty;
    try {
      host.backpropagate();
      penalty = host.penalty();
      tell(listener -> listener.onGradientCalculation(model));
    } catch (RuntimeException failure) {
      if (!pass.reachedBackward()) {
        steps.abandon();
      }
      throw failure;
    } finally {
      pass.end();
    }
    hadRows = true;
    steps.end(rows, (model.score() - penalty) * (averages() ? rows : 1), penalty, 1);
  }

  /** DL4J's epoch, in which a rank that runs out of batches goes along with the others. */
  public void fitEpoch(DataSetIterator source, Consumer<MultiDataSet> fit) {
    steps.runEpoch(() -> fitEpoch(source, new MultiDataSetIteratorAdapter(source), fit));
  }

  /** The same for batches of several arrays. */
  public void fitEpoch(MultiDataSetIterator source, Consumer<MultiDataSet> fit) {
    steps.runEpoch(() -> fitEpoch(source, source, fit));
  }

  private void fitEpoch(Object given, MultiDataSetIterator source, Consumer<MultiDataSet> fit) {
    // The ranks meet before any touches an iterator that they may share.
    SourceCheck.of(shards.rank()).fits(given);
    steps.admit(() -> {});
    if (!source.hasNext() && source.resetSupported()) {
      source.reset();
    }
    tell(listener -> listener.onEpochStart(model));
    AsyncMultiDataSetIterator ahead =
        source.asyncSupported() ? new AsyncMultiDataSetIterator(source, 2, true) : null;
    MultiDataSetIterator batches = ahead != null ? ahead : source;
    try {
      for (long asked = System.currentTimeMillis();
          batches.hasNext();
          asked = System.currentTimeMillis()) {
        MultiDataSet batch = batches.next();
        host.setEtlMillis(System.currentTimeMillis() - asked);
        fit.accept(batch);
      }
    } finally {
      if (ahead != null) {
        ahead.shutdown();
      }
    }
    while (!held.isEmpty()) {
      hold(RankBatch.EMPTY);
    }
    steps.endData();
    if (lowered != null) {
      lowered.endData();
    }
    tell(listener -> listener.onEpochEnd(model));
    shards.endListening();
  }

  /** Runs an evaluation in which ranks may have different numbers of batches. */
  public <T> T evaluate(Supplier<T> evaluation) {
    shards.requireOpen();
    shards.weightCopies().writeBack();
    T result = EmptyBatches.skippedIn(evaluation);
    shards.endEvaluation();
    return result;
  }

  @Override
  public int iteration() {
    return BaseOptimizer.getIterationCount(model);
  }

  @Override
  public int epoch() {
    return BaseOptimizer.getEpochCount(model);
  }

  @Override
  public void resume(int iteration, int epoch) {
    BaseOptimizer.incrementIterationCount(model, iteration - iteration());
    host.setEpoch(epoch);
  }

  @Override
  public Map<String, String> state() {
    return rates.save();
  }

  @Override
  public Runnable restorer(Map<String, String> state) {
    return rates.restorer(state);
  }

  @Override
  public boolean mergesBatches() {
    return mergesBatches;
  }

  @Override
  public boolean holdsBatches() {
    return !held.isEmpty() || (lowered != null && lowered.holdsBatches());
  }

  @Override
  public boolean joinProgram() {
    return Objects.requireNonNull(lowered).fitNothing();
  }

  @Override
  public void issued(StepResult result) {
    Objects.requireNonNull(lowered).issued(result);
    endIteration();
  }

  /** Gives the model the score of a step that was not waited for. */
  public void settleScore() {
    if (lowered != null) {
      lowered.settle();
    }
  }

  @Override
  public void stepped(StepResult result, double rows, double[] figures) {
    if (!hadRows) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        host.show(RankBatch.EMPTY);
      }
    }
    hadRows = false;
    settleScore();
    host.setScore(figures[0] / (averages() ? rows : 1) + figures[1] / figures[2]);
    endIteration();
  }

  private void endIteration() {
    tell(listener -> listener.iterationDone(model, iteration(), epoch()));
    shards.endListening();
    BaseOptimizer.incrementIterationCount(model, 1);
    if (lowered == null) {
      // A lowered model has only constraints that the engine has applied.
      BaseOptimizer.applyConstraints(model);
    }
  }

  private void tell(Consumer<TrainingListener> event) {
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      host.listeners().forEach(event);
    }
  }
}
