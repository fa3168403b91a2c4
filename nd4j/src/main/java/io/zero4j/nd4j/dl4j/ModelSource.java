package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.shard.Supported;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * What a sharded model starts from.
 *
 * @param configuration a copy, which the sharded model takes as its own
 * @param weights null for fresh ones
 * @param updater null if the model has not been trained
 */
public record ModelSource<C>(
    C configuration, @Nullable INDArray weights, @Nullable BaseMultiLayerUpdater<?> updater) {
  /** A network with fresh weights. */
  public static ModelSource<MultiLayerConfiguration> of(MultiLayerConfiguration conf) {
    return new ModelSource<>(Configurations.copy(conf), null, null);
  }

  /** A graph with fresh weights. */
  public static ModelSource<ComputationGraphConfiguration> of(ComputationGraphConfiguration conf) {
    return new ModelSource<>(Configurations.copy(conf), null, null);
  }

  /** A network as it is now. */
  public static ModelSource<MultiLayerConfiguration> of(MultiLayerNetwork network) {
    ModelSource<MultiLayerConfiguration> fresh = of(network.getLayerWiseConfigurations());
    if (!network.isInitCalled()) {
      return fresh;
    }
    for (int index = 0; index < network.getnLayers(); index++) {
      freezeLike(network.getLayer(index), fresh.configuration.getConf(index));
    }
    return fresh.with(network.getUpdater(false), network.params());
  }

  /** A graph as it is now. */
  public static ModelSource<ComputationGraphConfiguration> of(ComputationGraph graph) {
    ModelSource<ComputationGraphConfiguration> fresh = of(graph.getConfiguration());
    if (graph.getVertices() == null) {
      return fresh;
    }
    fresh
        .configuration
        .getVertices()
        .forEach(
            (name, vertex) -> {
              if (vertex instanceof LayerVertex layer) {
                freezeLike(graph.getLayer(name), layer.getLayerConf());
              }
            });
    return fresh.with(graph.getUpdater(false), graph.params());
  }

  private ModelSource<C> with(@Nullable Object trained, INDArray values) {
    if (trained != null && !(trained instanceof BaseMultiLayerUpdater<?>)) {
      throw Supported.refusal(
          "the custom Updater " + trained.getClass().getName(),
          "give the layers an IUpdater instead");
    }
    return new ModelSource<>(configuration, values, (BaseMultiLayerUpdater<?>) trained);
  }

  /** Transfer learning can freeze a layer without saying so in its configuration. */
  private static void freezeLike(Layer layer, NeuralNetConfiguration conf) {
    if (layer instanceof org.deeplearning4j.nn.layers.FrozenLayer
        && !(conf.getLayer() instanceof FrozenLayer)) {
      FrozenLayer frozen = new FrozenLayer(conf.getLayer());
      frozen.setLayerName(conf.getLayer().getLayerName());
      conf.setLayer(frozen);
    }
  }
}
