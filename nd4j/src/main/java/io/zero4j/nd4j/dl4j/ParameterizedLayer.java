package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.nd4j.update.LayerConstraints;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.nd4j.update.UpdateSpec;
import io.zero4j.sharding.optim.WeightConstraint;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.api.TrainingConfig;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.graph.vertex.GraphVertex;
import org.deeplearning4j.nn.graph.vertex.impl.FrozenVertex;
import org.deeplearning4j.nn.layers.FrozenLayer;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.layers.normalization.BatchNormalization;
import org.deeplearning4j.nn.layers.wrapper.BaseWrapperLayer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.NoOp;

/** A layer or a vertex that has parameters, and how they lie in its vector. */
public final class ParameterizedLayer {
  /** Makes the layer or vertex as DL4J does. */
  @FunctionalInterface
  interface Maker {
    Trainable make(INDArray weights, boolean initialize);
  }

  private final String name;
  private final Maker maker;
  private final Map<String, Tensor> tensors = new LinkedHashMap<>();
  private final TensorGroup block;
  private final boolean constrained;
  private final boolean usesBatchStatistics;
  private @Nullable Trainable instance;

  /** That of the latest instance, which is the one that {@code setLearningRate} changes. */
  private TrainingConfig config;

  /**
   * Learns the layout from an instance over memory that is never touched.
   *
   * @param name what DL4J puts before its parameters' keys
   * @param reached false if backpropagation stops above it
   */
  ParameterizedLayer(String name, long elements, Maker maker, boolean reached) {
    this.name = name;
    this.maker = maker;
    try (TemporaryArray room = new TemporaryArray(elements)) {
      Trainable sample = maker.make(room.array(), false);
      config = sample.getConfig();
      List<Layer> layers = layers(sample);
      boolean frozen =
          !reached
              || sample instanceof FrozenVertex
              || layers.stream()
                  .anyMatch(
                      each ->
                          each instanceof FrozenLayer || each instanceof FrozenLayerWithBackprop);
      Optional<Map<String, List<WeightConstraint>>> constraints =
          frozen || layers.isEmpty()
              ? Optional.of(Map.of())
              : LayerConstraints.of(layers.getLast().conf().getLayer(), sample.paramTable(false));
      constrained = constraints.isEmpty();
      usesBatchStatistics =
          layers.stream().anyMatch(BatchNormalization.class::isInstance)
              && layers.stream().noneMatch(FrozenLayer.class::isInstance);
      if (sample instanceof FrozenVertex && !layers.isEmpty()) {
        throw Supported.refusal("a FrozenVertex around layer " + name, "use a FrozenLayer");
      }
      lay(sample, room.array(), frozen, constraints);
      block = new TensorGroup("layer " + name, List.copyOf(tensors.values()));
    }
  }

  private void lay(
      Trainable sample,
      INDArray room,
      boolean frozen,
      Optional<Map<String, List<WeightConstraint>>> constraints) {
    List<Map.Entry<String, INDArray>> table = new ArrayList<>(sample.paramTable(false).entrySet());
    table.sort(Comparator.comparingLong(entry -> FlatArrays.address(entry.getValue())));
    long end = 0;
    boolean dense = true;
    for (Map.Entry<String, INDArray> entry : table) {
      String key = entry.getKey();
      String whole = name + "_" + key;
      dense &= FlatArrays.address(entry.getValue()) == FlatArrays.address(room) + end * Float.BYTES;
      TensorRule rule =
          frozen
              ? null
              : new TensorRule(
                  whole,
                  () -> updateSpec(key),
                  !sample.updaterDivideByMinibatch(key),
                  constraints.map(all -> all.getOrDefault(key, List.of())));
      tensors.put(key, new Tensor(whole, entry.getValue(), end, rule));
      end += entry.getValue().length();
    }
    if (!dense || end != room.length()) {
      throw Supported.refusal(
          "layer " + name + " (" + config.getClass().getSimpleName() + ")",
          "its parameters must be views that together fill the array that it is given");
    }
  }

  private UpdateSpec updateSpec(String key) {
    if (config.isPretrainParam(key)) {
      // Only pretraining changes it, and its gradient here is zero.
      return UpdateSpec.of(new NoOp());
    }
    return new UpdateSpec(
        config.getUpdaterByParam(key),
        Objects.requireNonNullElse(config.getRegularizationByParam(key), List.of()),
        Objects.requireNonNullElse(config.getGradientNormalization(), GradientNormalization.None),
        config.getGradientNormalizationThreshold(),
        false);
  }

  /** The layer, then those that it wraps. */
  private static List<Layer> layers(Trainable part) {
    List<Layer> layers = new ArrayList<>();
    Object next =
        part instanceof GraphVertex vertex && vertex.hasLayer() ? vertex.getLayer() : part;
    while (next instanceof Layer layer) {
      layers.add(layer);
      next = layer instanceof BaseWrapperLayer wrapper ? wrapper.getUnderlying() : null;
    }
    return layers;
  }

  /** Writes DL4J's first weights, drawing from this thread's random numbers. */
  void initialize(INDArray weights) {
    maker.make(weights, true);
  }

  /** Makes the model's instance, over the memory that holds its weights while they are on lease. */
  void instantiate(Shards shards) {
    try (Shards.Leased leased = shards.forward(block)) {
      instance = maker.make(leased.weights(), false);
    }
    config = instance.getConfig();
  }

  /** DL4J's own layer or vertex. */
  Trainable instance() {
    return Objects.requireNonNull(instance);
  }

  String name() {
    return name;
  }

  TensorGroup block() {
    return block;
  }

  /** Whether it is a batch norm that sums over the batch, in forward or in backward. */
  boolean usesBatchStatistics() {
    return usesBatchStatistics;
  }

  /** Whether it has constraints that the engine leaves to DL4J. */
  boolean isConstrained() {
    return constrained;
  }

  /** By the layer's own keys, such as W. */
  Map<String, Tensor> tensors() {
    return tensors;
  }
}
