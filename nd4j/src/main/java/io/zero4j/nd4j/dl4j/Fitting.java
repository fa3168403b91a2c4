package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.deal.Gaps;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Steps;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.StepResult;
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
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.AsyncMultiDataSetIterator;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.factory.Nd4j;

/** The batches, epochs and evaluations of a sharded network or graph. */
public final class Fitting implements Steps.Client {
  /** The loss, the regularization score, and the passes that reported it. */
  private static final int FIGURES = 3;

  private final Host<?> host;
  private final Model model;
  private final Shards shards;
  private final Pass pass;
  private final Steps steps;
  private final Trial trial;
  private boolean hadRows;

  Fitting(Host<?> host, Shards shards, Pass pass) {
    this.host = host;
    this.model = host.model();
    this.shards = shards;
    this.pass = pass;
    this.steps = new Steps(shards, this, averages(), FIGURES);
    this.trial = new Trial(host, shards.rank());
  }

  private boolean averages() {
    return model.conf().isMiniBatch();
  }

  /** The steps so far, for checkpoints. */
  public Steps steps() {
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
  public void fitBatch(
      INDArray @Nullable [] features,
      INDArray @Nullable [] labels,
      INDArray @Nullable [] featuresMasks,
      INDArray @Nullable [] labelsMasks,
      Runnable stockFit) {
    shards.requireOpen();
    host.requireSameLayers();
    long rows = 0;
    if (features != null && features.length > 0 && features[0] != null && !features[0].isEmpty()) {
      Trial.Batch batch = new Trial.Batch(features, labels, featuresMasks, labelsMasks);
      admit(batch);
      rows = batch.rows();
      stockFit.run();
    }
    if (host.truncatesTime()) {
      steps.endBatch((double) rows);
    } else if (rows == 0) {
      steps.sitOut();
    }
  }

  private void admit(Trial.Batch batch) {
    try {
      steps.admit(() -> trial.run(batch));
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
  public void fitEpoch(MultiDataSetIterator source, Consumer<MultiDataSet> fit) {
    shards.requireOpen();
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
    steps.endData();
    tell(listener -> listener.onEpochEnd(model));
    shards.endListening();
  }

  /** Runs an evaluation in which ranks may have different numbers of batches. */
  public <T> T evaluate(Supplier<T> evaluation) {
    shards.requireOpen();
    shards.loans().writeBack();
    T result = Gaps.skippedIn(evaluation);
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
  public void stepped(StepResult result, double rows, double[] figures) {
    if (!hadRows) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        host.showAsBatch(Nd4j.create(DataType.FLOAT, 0, 0));
      }
    }
    hadRows = false;
    host.setScore(figures[0] / (averages() ? rows : 1) + figures[1] / figures[2]);
    tell(listener -> listener.iterationDone(model, iteration(), epoch()));
    shards.endListening();
    BaseOptimizer.incrementIterationCount(model, 1);
    BaseOptimizer.applyConstraints(model);
  }

  private void tell(Consumer<TrainingListener> event) {
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      host.listeners().forEach(event);
    }
  }
}
