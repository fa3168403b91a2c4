package io.zero4j.nd4j.dl4j;

import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.lower.UnsupportedLayers;
import io.zero4j.nd4j.shard.FullState;
import io.zero4j.nd4j.shard.KernelChoice;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.nd4j.standin.LeasedLayer;
import io.zero4j.nd4j.standin.PassState;
import io.zero4j.nd4j.standin.StandIns;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.schedule.ISchedule;

/**
 * All that a sharded network and a sharded graph have in common. They extend different classes of
 * DL4J, so each forwards its methods to one of these.
 */
public final class ShardedModel<M extends Model> implements AutoCloseable {
  private final Shards shards;
  private final StandIns standIns;
  private final PassState pass;
  private final FitLoop fitLoop;
  private final ModelCopies<M> export;
  private final Runnable closer = this::close;

  /**
   * Makes the engine, and each part's instance. All ranks call this together.
   *
   * @param stockFit runs DL4J's own {@code fit}
   */
  public ShardedModel(
      Dl4jModel<M> host,
      ModelSource<?> source,
      Consumer<RankBatch> stockFit,
      StandIns standIns,
      ZeroConfig config,
      Rank rank) {
    this.standIns = standIns;
    List<TensorGroup> blocks = host.parts().stream().map(ParameterizedLayer::block).toList();
    KernelChoice kernels =
        KernelChoice.of(
            config.forWrapper(Context.library(rank.count(), rank.onGpu())),
            rank,
            Stream.concat(
                    UnsupportedLayers.of(host.topology()).stream(),
                    TensorGroup.obstacles(blocks).stream())
                .toList(),
            !host.truncatesTime() && !Configurations.hasDropout(host.configuration()));
    ResolvedConfig resolved = kernels.resolve(blocks, config, rank);
    if (kernels == KernelChoice.ND4J || !rank.onGpu()) {
      Supported.requireCpu(rank);
    }
    Configurations.requireSame(host.configuration(), source.updater() != null, rank);
    shards =
        new Shards(
            blocks,
            resolved,
            rank,
            kernels,
            host.parts().stream().anyMatch(ParameterizedLayer::usesBatchStatistics));
    pass = new PassState(blocks);
    fitLoop = shards.closingOnFailure(() -> new FitLoop(host, shards, pass, standIns, stockFit));
    export = new ModelCopies<>(host, shards);
    shards.closingOnFailure(
        () -> {
          if (host.truncatesTime() && shards.accumulation() > 1) {
            throw Supported.refusal(
                "truncated BPTT with gradient accumulation",
                "set gradient_accumulation_steps to 1");
          }
          start(host, source);
          host.parts().forEach(this::instantiate);
        });
    // A rank that just ends must still serve one that is saving.
    rank.leftOpen().add(closer);
  }

  private void start(Dl4jModel<M> host, ModelSource<?> source) {
    FullState fullState = shards.fullState();
    INDArray given = source.weights();
    if (given == null || shards.rank().index() > 0) {
      shards.seed(host.model().conf().getSeed());
    }
    if (given == null) {
      host.drawOrder().forEach(part -> fullState.start(part.block(), part::initialize));
    } else {
      shards
          .weightCopies()
          .eachIn(
              FlatArrays.vector(given, elements()),
              (block, values) -> fullState.start(block, weights -> weights.assign(values)));
    }
    if (source.updater() != null) {
      UpdaterState.each(shards.blocks(), source.updater(), fullState::writeMoment);
    }
  }

  private void instantiate(ParameterizedLayer part) {
    part.instantiate(shards);
    LeasedLayer.Weights weights =
        new LeasedLayer.Weights(
            part.block(), part.tensors(), part.isConstrained(), part.usesBatchStatistics());
    standIns.add(new LeasedLayer(part.instance(), weights, shards, pass));
  }

  /**
   * Ends the construction with what gives the model its layers, and frees the engine on failure.
   */
  public void wire(Runnable wiring) {
    shards.closingOnFailure(
        () -> {
          wiring.run();
          if (shards.kernels() == KernelChoice.ND4J) {
            standIns.install();
          }
        });
  }

  /** Its training and evaluation. */
  public FitLoop fitLoop() {
    return fitLoop;
  }

  /** The word of {@code runtime.kernels} for what it trains with. */
  public String kernels() {
    return shards.kernels().word();
  }

  /** Its plain copies. */
  public ModelCopies<M> export() {
    return export;
  }

  /** The number of its weights. */
  public long elements() {
    return shards.weightCopies().elements();
  }

  /** All weights, as a copy whose edits are written back. */
  public INDArray params() {
    return shards.weightCopies().ofAll();
  }

  /** Sets all weights to rank 0's. All ranks call this together. */
  public void setParams(INDArray params) {
    shards
        .weightCopies()
        .eachIn(
            FlatArrays.vector(params, elements()),
            (block, values) ->
                shards.weightCopies().edit(block, weights -> weights.assign(values)));
  }

  /** Gives these layers a fixed learning rate, from the next step on. */
  public void setLearningRate(double rate, Layer... layers) {
    setLearningRate(rate, null, layers);
  }

  /** Gives these layers a schedule, from the next step on. */
  public void setLearningRate(ISchedule schedule, Layer... layers) {
    setLearningRate(Double.NaN, schedule, layers);
  }

  private void setLearningRate(double rate, @Nullable ISchedule schedule, Layer[] layers) {
    shards.requireOpen();
    if (shards.usesConfigOptimizer()) {
      throw Supported.refusal(
          "setLearningRate with the config's optimizer", "use the config's scheduler");
    }
    for (Layer layer : layers) {
      fitLoop.rates().set(layer, rate, schedule);
    }
  }

  /** The refusal of a call that needs whole gradients, or trains outside {@code fit}. */
  public static BadInputException refusal(String method) {
    return Supported.refusal(method, "train with fit, or call it on the result of consolidate()");
  }

  /** Refuses to score a batch without rows, of which there is no mean. */
  public static void requireRows(@Nullable Object features) {
    if (features == null) {
      throw Supported.refusal(
          "scoring a batch without rows (which Batches may deal)",
          "give every rank the whole data to score, or use evaluate");
    }
  }

  @Override
  public void close() {
    shards.rank().leftOpen().remove(closer);
    if (!shards.isClosed()) {
      try (pass;
          shards) {
        fitLoop.settleScore();
        shards.closeKeepingState();
      } finally {
        // One by one, since ND4J's call for all of them also forces a garbage collection.
        var workspaces = Nd4j.getWorkspaceManager();
        workspaces.getAllWorkspacesForCurrentThread().forEach(workspaces::destroyWorkspace);
      }
    }
  }
}
