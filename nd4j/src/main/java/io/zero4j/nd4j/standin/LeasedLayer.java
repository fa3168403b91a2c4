package io.zero4j.nd4j.standin;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Lease;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.graph.vertex.GraphVertex;
import org.deeplearning4j.nn.graph.vertex.impl.FrozenVertex;
import org.deeplearning4j.nn.graph.vertex.impl.LayerVertex;
import org.deeplearning4j.nn.layers.FrozenLayer;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.layers.normalization.BatchNormalization;
import org.deeplearning4j.nn.layers.wrapper.BaseWrapperLayer;
import org.jspecify.annotations.Nullable;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Puts a lease around everything that a layer or vertex does with its weights. The layer's views
 * never move: they point at the engine's memory, which holds its values while it is on lease.
 */
public final class LeasedLayer {
  /**
   * What is known of a layer's weights.
   *
   * @param tensors by the layer's own keys, such as W
   * @param constrained whether it has constraints that the engine leaves to DL4J
   * @param batchStatistics whether it is a batch norm that sums over the batch
   */
  public record Weights(
      TensorGroup block,
      Map<String, Tensor> tensors,
      boolean constrained,
      boolean batchStatistics) {}

  private final Trainable original;
  private final Weights layout;
  private final TensorGroup block;
  private final Shards shards;
  private final PassState pass;
  private final @Nullable UnaryOperator<double[]> sumOverRanks;
  private @Nullable Trainable standIn;
  private @Nullable INDArray gradients;

  /**
   * Makes no stand-in yet. All ranks call this together.
   *
   * @param made DL4J's own layer or vertex, over the engine's memory
   */
  public LeasedLayer(Trainable made, Weights layout, Shards shards, PassState pass) {
    original = made instanceof LayerVertex vertex ? vertex.getLayer() : made;
    this.layout = layout;
    this.block = layout.block;
    this.shards = shards;
    this.pass = pass;
    sumOverRanks =
        layout.batchStatistics && shards.rank().count() > 1 ? shards.sumOverRanks(block) : null;
  }

  /** The layer, or the vertex if it has none. */
  Trainable original() {
    return original;
  }

  /** Puts a {@link SyncBatchNorm} in place of the batch norm that this is, or wraps. */
  private Trainable synced(Trainable stock, UnaryOperator<double[]> sums) {
    switch (stock) {
      case BaseWrapperLayer wrapper ->
          wrapper.setUnderlying((Layer) synced(wrapper.getUnderlying(), sums));
      case BatchNormalization norm when norm.getClass() == BatchNormalization.class -> {
        return new SyncBatchNorm(norm, pass, sums);
      }
      default ->
          throw Supported.refusal(
              block.name() + " (" + stock.getClass().getName() + ")",
              "only DL4J's own batch norm can take its statistics over several ranks");
    }
    return stock;
  }

  /** What is used in place of the original. */
  Trainable standIn() {
    if (standIn == null) {
      Trainable real = sumOverRanks == null ? original : synced(original, sumOverRanks);
      standIn = real instanceof GraphVertex vertex ? standIn(vertex) : standIn((Layer) real);
    }
    return standIn;
  }

  private GraphVertex standIn(GraphVertex vertex) {
    GraphVertex proxy = proxy(GraphVertex.class, vertex);
    return vertex instanceof FrozenVertex ? new FrozenVertex(proxy) : proxy;
  }

  /** DL4J tells frozen layers and wrappers by their classes, so those must stay. */
  private Layer standIn(Layer layer) {
    if (layer instanceof FrozenLayer || layer instanceof FrozenLayerWithBackprop) {
      BaseWrapperLayer frozen = (BaseWrapperLayer) layer;
      frozen.setUnderlying(proxy(Layer.class, frozen.getUnderlying()));
      return frozen;
    }
    if (layer instanceof BaseWrapperLayer wrapper) {
      Layer inside = proxy(Layer.class, wrapper.getUnderlying());
      return new BaseWrapperLayer(proxy(Layer.class, wrapper)) {
        @Override
        public Layer getUnderlying() {
          return inside;
        }
      };
    }
    return proxy(Layer.class, layer);
  }

  private <T extends Trainable> T proxy(Class<T> type, T target) {
    return Proxies.of(type, target, call -> handle(target, call));
  }

  private @Nullable Object handle(Trainable target, Proxies.Call call) {
    return switch (call.name()) {
      case "activate",
          "doForward",
          "rnnTimeStep",
          "rnnActivateUsingStoredState",
          "computeScore",
          "computeScoreForExamples",
          "f1Score",
          "predict" ->
          forward(target, call);
      case "calcRegularizationScore" ->
          pass.penalty(block).<Object>map(score -> score).orElseGet(() -> forward(target, call));
      case "backpropGradient", "tbpttBackpropGradient", "doBackward" -> backward(target, call);
      case "applyConstraints" -> {
        constrain(target, call);
        yield null;
      }
      case "params" -> shards.weightCopies().of(block);
      case "getParam" -> lent(call.argument(0, String.class));
      case "paramTable" -> table((Map<?, ?>) Objects.requireNonNull(call.passTo(target)));
      case "setParam", "setParams", "setParamTable" -> {
        shards.weightCopies().edit(block, weights -> assign(call, weights));
        yield null;
      }
      case "getGradientsViewArray" -> {
        if (block.isFrozen()) {
          yield null;
        }
        throw refusal(call);
      }
      case "fit",
          "update",
          "clone",
          "gradient",
          "gradientAndScore",
          "computeGradientAndScore",
          "getOptimizer",
          "setParamsViewArray",
          "setBackpropGradientsViewArray",
          "setLayerAsFrozen" ->
          throw refusal(call);
      default -> call.passTo(target);
    };
  }

  private BadInputException refusal(Proxies.Call call) {
    return Supported.refusal(
        call.name() + " of " + block.name(),
        "train with the network's fit, or call it on the result of consolidate()");
  }

  private @Nullable Object forward(Trainable target, Proxies.Call call) {
    if (!pass.isRunning()) {
      shards.requireOpen();
      shards.weightCopies().writeBack(block);
    }
    try (Shards.Leased leased = shards.forward(block)) {
      leased.fetch();
      notePenalty(target);
      return call.passTo(target);
    }
  }

  /** The score needs it after backward, when asking would cost another gather. */
  private void notePenalty(Trainable target) {
    if (pass.isRunning() && pass.penalty(block).isEmpty() && target instanceof Layer layer) {
      pass.notePenalty(block, layer.calcRegularizationScore(true));
    }
  }

  private @Nullable Object backward(Trainable target, Proxies.Call call) {
    if (!pass.isRunning()) {
      throw refusal(call);
    }
    pass.noteBackward();
    try (Shards.Leased leased = shards.backward(block)) {
      notePenalty(target);
      if (block.isFrozen()) {
        bind(target, () -> pass.discarded(block.elements()));
        return call.passTo(target);
      }
      Lease.Gradient first = block.tensors().stream().map(leased::gradient).toList().getFirst();
      INDArray written =
          bind(target, () -> FlatArrays.at(first.buffer().address(), block.elements()));
      if (!first.add()) {
        return backpropagate(target, call, written);
      }
      // DL4J can only overwrite gradients.
      try (TemporaryArray earlier = new TemporaryArray(block.elements())) {
        FlatArrays.copy(written, earlier.array());
        Object result = backpropagate(target, call, written);
        written.addi(earlier.array());
        return result;
      }
    }
  }

  private INDArray bind(Trainable target, Supplier<INDArray> memory) {
    if (gradients == null) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        gradients = memory.get();
        if (target instanceof Layer layer) {
          layer.setBackpropGradientsViewArray(gradients);
        } else {
          ((GraphVertex) target).setBackpropGradientsViewArray(gradients);
        }
      }
    }
    return gradients;
  }

  private Object backpropagate(Trainable target, Proxies.Call call, INDArray written) {
    Pair<?, ?> result = (Pair<?, ?>) Objects.requireNonNull(call.passTo(target));
    Set<String> reported = ((Gradient) result.getFirst()).gradientForVariable().keySet();
    layout.tensors.forEach(
        (key, tensor) -> {
          if (!reported.contains(key) || target.getConfig().isPretrainParam(key)) {
            tensor.slice(written).assign(0);
          } else if (tensor.rule().orElseThrow().isStatistic()) {
            tensor.slice(written).muli(pass.rows());
          }
        });
    return result;
  }

  /** A constraint needs whole tensors, and the exact ones: gathered weights may be quantized. */
  private void constrain(Trainable target, Proxies.Call call) {
    if (layout.constrained) {
      shards
          .weightCopies()
          .edit(
              block,
              weights -> {
                try (Shards.Leased leased = shards.forward(block)) {
                  FlatArrays.copy(weights, leased.weights());
                  call.passTo(target);
                  FlatArrays.copy(leased.weights(), weights);
                }
              });
    }
  }

  private Tensor tensor(String key) {
    Tensor tensor = layout.tensors.get(key);
    if (tensor == null) {
      throw new BadInputException(
          block.name() + " has no parameter " + key + ": it has " + layout.tensors.keySet());
    }
    return tensor;
  }

  private INDArray lent(String key) {
    return tensor(key).in(shards.weightCopies().of(block));
  }

  private Map<String, INDArray> table(Map<?, ?> keys) {
    INDArray weights = shards.weightCopies().of(block);
    Map<String, INDArray> table = new LinkedHashMap<>();
    keys.keySet().forEach(key -> table.put((String) key, tensor((String) key).in(weights)));
    return table;
  }

  private void assign(Proxies.Call call, INDArray weights) {
    switch (call.name()) {
      case "setParam" ->
          assign(call.argument(0, String.class), call.argument(1, INDArray.class), weights);
      case "setParams" ->
          weights.assign(FlatArrays.vector(call.argument(0, INDArray.class), block.elements()));
      default -> {
        Map<?, ?> table = call.argument(0, Map.class);
        table.forEach((key, values) -> assign((String) key, (INDArray) values, weights));
      }
    }
  }

  private void assign(String key, INDArray values, INDArray weights) {
    Tensor tensor = tensor(key);
    tensor.in(weights).assign(tensor.shaped(values));
  }
}
