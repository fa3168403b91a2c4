package io.zero4j.nd4j.dl4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.shard.Block;
import io.zero4j.nd4j.shard.Gaps;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Steps;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.StepResult;
import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.DoubleSupplier;
import java.util.function.Function;
import java.util.function.Supplier;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.Solver;
import org.deeplearning4j.optimize.api.ConvexOptimizer;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.deeplearning4j.util.ModelSerializer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.AsyncMultiDataSetIterator;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.schedule.ISchedule;

/** All that a sharded network and a sharded graph have in common. */
public final class ShardedModel implements Steps.Client, AutoCloseable {
  /**
   * The DL4J model that is being sharded.
   *
   * @param backpropagation its stock {@code computeGradientAndScore}
   * @param penalty its regularization score
   */
  public record Host(
      Model model,
      Serializable configuration,
      boolean truncatesTime,
      Runnable backpropagation,
      DoubleSupplier penalty,
      Consumer<Double> setScore,
      Supplier<Collection<TrainingListener>> listeners) {}

  /**
   * A model to start from.
   *
   * @param updater null if it has not been trained
   */
  public record Source(INDArray weights, @Nullable Object updater) {
    private @Nullable BaseMultiLayerUpdater<?> state() {
      if (updater != null && !(updater instanceof BaseMultiLayerUpdater<?>)) {
        throw Supported.call(
            "the custom Updater " + updater.getClass().getName(),
            "give the layers an IUpdater instead");
      }
      return (BaseMultiLayerUpdater<?>) updater;
    }
  }

  private final Host host;
  private final Shards shards;
  private final Steps steps;
  private final Pass pass;
  private final Map<Part, Trainable> standIns = new HashMap<>();

  /** Checks what must be checked before any layer is made. */
  public static void requireSupported(NeuralNetConfiguration defaults, DataType type, Rank rank) {
    Supported.requireCpu(rank);
    Configurations.requireSupported(defaults, type);
  }

  /**
   * Makes the engine and the layers. All ranks call this together.
   *
   * @param parts in the order of DL4J's flat parameters
   * @param drawOrder the same, in the order in which DL4J initializes them
   * @param source null for fresh weights
   */
  public ShardedModel(
      Host host,
      List<Part> parts,
      List<Part> drawOrder,
      @Nullable Source source,
      ZeroConfig config,
      Rank rank) {
    this.host = host;
    BaseMultiLayerUpdater<?> trained = source == null ? null : source.state();
    Configurations.requireSame(host.configuration, trained != null, rank);
    List<Block> blocks = parts.stream().map(Part::block).toList();
    shards = new Shards(blocks, config, rank);
    steps = new Steps(shards, this, averages(), 3);
    pass = new Pass(blocks);
    shards.closingOnFailure(
        () -> {
          if (host.truncatesTime && shards.accumulation() > 1) {
            throw Supported.call(
                "truncated BPTT with gradient accumulation",
                "set gradient_accumulation_steps to 1");
          }
          start(drawOrder, source, trained);
          parts.forEach(part -> standIns.put(part, new LeasedPart(part, shards, pass).standIn()));
        });
  }

  private void start(
      List<Part> drawOrder, @Nullable Source source, @Nullable BaseMultiLayerUpdater<?> trained) {
    if (source == null || shards.rank().index() > 0) {
      shards.seed(host.model.conf().getSeed());
    }
    if (source == null) {
      drawOrder.forEach(part -> shards.start(part.block(), part::initialize));
      return;
    }
    shards
        .loans()
        .eachIn(
            vector(source.weights, elements()),
            (block, values) -> shards.start(block, weights -> weights.assign(values)));
    if (trained != null) {
      UpdaterState.each(shards.blocks(), trained, shards::writeMoment);
    }
  }

  /**
   * Records in a configuration that its layer was frozen after it was made, as transfer learning
   * can.
   */
  public static void freezeLike(Layer layer, NeuralNetConfiguration conf) {
    if (layer instanceof org.deeplearning4j.nn.layers.FrozenLayer
        && !(conf.getLayer() instanceof FrozenLayer)) {
      FrozenLayer frozen = new FrozenLayer(conf.getLayer());
      frozen.setLayerName(conf.getLayer().getLayerName());
      conf.setLayer(frozen);
    }
  }

  /** See {@link Shards#closingOnFailure}. */
  public void closingOnFailure(Runnable construction) {
    shards.closingOnFailure(construction);
  }

  /** The layer or vertex that the network uses for a part. */
  public Trainable standIn(Part part) {
    return Objects.requireNonNull(standIns.get(part));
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
        throw Supported.call(
            "access to DL4J's optimizer or updater",
            "their state is in the engine, so use setLearningRate, save, or consolidate(true) for a copy");
      }
    };
  }

  private boolean averages() {
    return host.model.conf().isMiniBatch();
  }

  private void train() {
    int rows = host.model.batchSize();
    steps.begin();
    pass.begin(rows);
    double penalty;
    try {
      host.backpropagation.run();
      penalty = host.penalty.getAsDouble();
      tell(listener -> listener.onGradientCalculation(host.model));
    } catch (RuntimeException failure) {
      if (!pass.reachedBackward()) {
        steps.abandon();
      }
      throw failure;
    } finally {
      pass.end();
    }
    steps.end(rows, (host.model.score() - penalty) * (averages() ? rows : 1), penalty, 1);
  }

  @Override
  public int iteration() {
    return BaseOptimizer.getIterationCount(host.model);
  }

  @Override
  public int epoch() {
    return BaseOptimizer.getEpochCount(host.model);
  }

  public Steps steps() {
    return steps;
  }

  @Override
  public void resume(int iteration, int epoch) {
    BaseOptimizer.incrementIterationCount(host.model, iteration - iteration());
    if (host.configuration instanceof MultiLayerConfiguration network) {
      network.setEpochCount(epoch);
    } else {
      ((ComputationGraphConfiguration) host.configuration).setEpochCount(epoch);
    }
  }

  /** The figures are the loss, the regularization score, and the passes that reported it. */
  @Override
  public void stepped(StepResult result, double rows, double[] figures) {
    host.setScore.accept(figures[0] / (averages() ? rows : 1) + figures[1] / figures[2]);
    tell(listener -> listener.iterationDone(host.model, iteration(), epoch()));
    BaseOptimizer.incrementIterationCount(host.model, 1);
    BaseOptimizer.applyConstraints(host.model);
  }

  private void tell(Consumer<TrainingListener> event) {
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      host.listeners.get().forEach(event);
    }
  }

  /** Fits one batch with DL4J's own code, or sits it out if {@code features} has no rows. */
  public void fitBatch(@Nullable INDArray features, Runnable stockFit) {
    shards.requireOpen();
    long rows = features == null || features.isEmpty() ? 0 : features.size(0);
    if (rows > 0) {
      stockFit.run();
    }
    if (host.truncatesTime) {
      steps.endBatch((double) rows);
    } else if (rows == 0) {
      steps.sitOut();
    }
  }

  /** DL4J's epoch, in which a rank that runs out of batches goes along with the others. */
  public void fitEpoch(
      MultiDataSetIterator source, Consumer<MultiDataSet> fit, Consumer<Long> setEtlMillis) {
    shards.requireOpen();
    if (!source.hasNext() && source.resetSupported()) {
      source.reset();
    }
    tell(listener -> listener.onEpochStart(host.model));
    AsyncMultiDataSetIterator ahead =
        source.asyncSupported() ? new AsyncMultiDataSetIterator(source, 2, true) : null;
    MultiDataSetIterator batches = ahead != null ? ahead : source;
    try {
      for (long asked = System.currentTimeMillis();
          batches.hasNext();
          asked = System.currentTimeMillis()) {
        MultiDataSet batch = batches.next();
        setEtlMillis.accept(System.currentTimeMillis() - asked);
        fit.accept(batch);
      }
    } finally {
      if (ahead != null) {
        ahead.shutdown();
      }
    }
    steps.endData();
    tell(listener -> listener.onEpochEnd(host.model));
  }

  /** Runs an evaluation in which ranks may have different numbers of batches. */
  public <T> T evaluate(Supplier<T> evaluation) {
    shards.requireOpen();
    shards.loans().writeBack();
    T result = Gaps.skippedIn(evaluation);
    shards.endEvaluation();
    return result;
  }

  public long elements() {
    return shards.loans().elements();
  }

  /** All weights, as a copy whose edits are written back. */
  public INDArray params() {
    return shards.loans().ofAll();
  }

  /** All weights, as a copy that is the caller's. */
  public INDArray copyOfParams() {
    return shards.loans().copyOfAll();
  }

  public void setParams(INDArray params) {
    shards
        .loans()
        .eachIn(
            vector(params, elements()),
            (block, values) -> shards.loans().edit(block, weights -> weights.assign(values)));
  }

  static INDArray vector(INDArray values, long elements) {
    if (values.length() != elements) {
      throw new BadInputException(
          "there are " + elements + " parameters to set, not " + values.length());
    }
    return values.reshape(elements);
  }

  /** Fills the updater of a plain copy of the model. All ranks call this together. */
  public void exportUpdater(Supplier<BaseMultiLayerUpdater<?>> updater) {
    if (shards.usesConfigOptimizer()) {
      throw Supported.call(
          "exporting the state of the config's optimizer",
          "DL4J has no updater to take it, so leave the updater state out");
    }
    UpdaterState.each(shards.blocks(), updater.get(), shards::readMoment);
  }

  /** Has rank 0 write a plain copy of the model. */
  public void save(Model plain, File file, boolean withUpdater) throws IOException {
    try {
      if (shards.rank().index() == 0) {
        ModelSerializer.writeModel(plain, file, withUpdater);
      }
    } finally {
      plain.params().close();
    }
  }

  /** Changes rates as DL4J does; the next step reads them from the layers. */
  public void setLearningRate(List<Layer> layers, double rate, @Nullable ISchedule schedule) {
    shards.requireOpen();
    if (shards.usesConfigOptimizer()) {
      throw Supported.call(
          "setLearningRate with the config's optimizer", "use the config's scheduler");
    }
    for (Layer layer : layers) {
      if (layer.conf().getLayer() instanceof BaseLayer base
          && base.getIUpdater() != null
          && base.getIUpdater().hasLearningRate()) {
        base.getIUpdater().setLrAndSchedule(rate, schedule);
      }
    }
  }

  /** Describes a plain model over weights that are never touched, and so take no memory. */
  public String describe(Function<INDArray, String> description) {
    try (TemporaryArray weights = new TemporaryArray(elements())) {
      return description.apply(weights.array());
    }
  }

  /** The refusal of a call that needs whole gradients, or trains outside {@code fit}. */
  public static BadInputException refusal(String method) {
    return Supported.call(method, "train with fit, or call it on the result of consolidate()");
  }

  @Override
  public void close() {
    if (!shards.isClosed()) {
      try (shards;
          pass) {
        // One by one, since ND4J's call for all of them also forces a garbage collection.
        var workspaces = Nd4j.getWorkspaceManager();
        workspaces.getAllWorkspacesForCurrentThread().forEach(workspaces::destroyWorkspace);
      }
    }
  }
}
