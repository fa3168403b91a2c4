package io.zero4j.nd4j.dl4j;

import io.zero4j.engine.Rank;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.runtime.BadInputException;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;
import java.io.Serializable;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import org.deeplearning4j.nn.api.OptimizationAlgorithm;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.dropout.IDropout;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.CenterLossOutputLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.ocnn.OCNNOutputLayer;
import org.deeplearning4j.nn.conf.stepfunctions.NegativeDefaultStepFunction;
import org.deeplearning4j.nn.conf.stepfunctions.NegativeGradientStepFunction;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.lossfunctions.ILossFunction;
import org.nd4j.linalg.lossfunctions.impl.LossFMeasure;
import org.nd4j.linalg.schedule.ISchedule;
import org.nd4j.shade.jackson.databind.JsonNode;

/** Copies, checks and compares DL4J's configurations. */
public final class Configurations {
  /** Ranks may differ in these: rank 0's seed makes the weights, and DL4J fills in the rest. */
  private static final Set<String> UNCOMPARED =
      Set.of("seed", "variables", "topologicalOrder", "topologicalOrderStr");

  /** What computes on a batch, and may be a class of the user's. */
  private static final List<Class<?>> COMPUTING =
      List.of(
          Layer.class,
          GraphVertex.class,
          InputPreProcessor.class,
          IActivation.class,
          ILossFunction.class);

  private Configurations() {}

  /**
   * A copy that shares no updater, dropout or activation with the original. DL4J's own {@code
   * clone} does share them, and ranks that are threads would change each other's.
   */
  @SuppressWarnings("unchecked")
  public static <T extends Serializable> T copy(T configuration) {
    List<Object> shared = new ArrayList<>();
    Deque<Class<?>> classes = new ArrayDeque<>();
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try {
      try (ObjectOutputStream out = new Writer(bytes, shared, classes)) {
        out.writeObject(configuration);
      }
      try (ObjectInputStream in = new Reader(bytes.toByteArray(), shared, classes)) {
        return (T) in.readObject();
      }
    } catch (IOException | ClassNotFoundException failure) {
      throw new BadInputException(
          "the network's configuration cannot be copied: " + failure, failure);
    }
  }

  private record Shared(int index) implements Serializable {}

  private static class Writer extends ObjectOutputStream {
    private final List<Object> shared;
    private final Deque<Class<?>> classes;

    Writer(ByteArrayOutputStream bytes, List<Object> shared, Deque<Class<?>> classes)
        throws IOException {
      super(bytes);
      this.shared = shared;
      this.classes = classes;
      enableReplaceObject(true);
    }

    @Override
    protected void annotateClass(Class<?> type) {
      classes.add(type);
    }

    @Override
    protected Object replaceObject(Object object) {
      if (object instanceof Serializable
          && !(object instanceof INDArray || object instanceof ISchedule)) {
        return object;
      }
      shared.add(object);
      return new Shared(shared.size() - 1);
    }
  }

  private static final class Reader extends ObjectInputStream {
    private final List<Object> shared;
    private final Deque<Class<?>> classes;

    Reader(byte[] bytes, List<Object> shared, Deque<Class<?>> classes) throws IOException {
      super(new ByteArrayInputStream(bytes));
      this.shared = shared;
      this.classes = classes;
      enableResolveObject(true);
    }

    @Override
    protected Class<?> resolveClass(ObjectStreamClass description) {
      return classes.remove();
    }

    @Override
    protected Object resolveObject(Object object) {
      return object instanceof Shared handle ? shared.get(handle.index) : object;
    }
  }

  /** Refuses what no sharded network can do, before any layer is made. */
  static void requireSupported(NeuralNetConfiguration defaults, DataType type) {
    Supported.requireCpuBackend();
    if (type != DataType.FLOAT) {
      throw Supported.dataType("the network", type);
    }
    if (defaults.getOptimizationAlgo() != OptimizationAlgorithm.STOCHASTIC_GRADIENT_DESCENT) {
      throw Supported.refusal(
          "the optimization algorithm " + defaults.getOptimizationAlgo(),
          "use STOCHASTIC_GRADIENT_DESCENT");
    }
    Object step = defaults.getStepFunction();
    if (step != null
        && !(step instanceof NegativeGradientStepFunction
            || step instanceof NegativeDefaultStepFunction)) {
      throw Supported.refusal(
          "the step function " + step.getClass().getSimpleName(), "leave it unset");
    }
  }

  /** Refuses a layer, with or without parameters, that sharded training would get wrong. */
  static void requireSupported(String name, Layer layer) {
    if (layer instanceof OCNNOutputLayer) {
      throw Supported.refusal(
          "layer " + name + " (OCNNOutputLayer)",
          "it changes its own weights during backpropagation");
    }
  }

  /** Everything that a configuration is made of, however deeply its layers are wrapped. */
  private static List<Object> members(Serializable configuration) {
    List<Object> members = new ArrayList<>();
    try (ObjectOutputStream out =
        new Writer(new ByteArrayOutputStream(), new ArrayList<>(), new ArrayDeque<>()) {
          @Override
          protected Object replaceObject(Object object) {
            members.add(object);
            return super.replaceObject(object);
          }
        }) {
      out.writeObject(configuration);
    } catch (IOException failure) {
      throw new BadInputException(
          "the network's configuration cannot be read: " + failure, failure);
    }
    return members;
  }

  /**
   * Refuses what DL4J has whose results on parts of a batch do not add up to that on the whole.
   *
   * @return the user's own classes, of which that is not known
   */
  static List<String> requireSplittable(Serializable configuration) {
    List<Object> members = members(configuration);
    for (Object member : members) {
      if (member instanceof CenterLossOutputLayer || member instanceof LossFMeasure) {
        throw Supported.refusal(
            member.getClass().getSimpleName(),
            "its gradient is not a sum over rows, so use one rank without gradient accumulation");
      }
      if (member instanceof Bidirectional both
          && members(both.getFwd()).stream().anyMatch(BatchNormalization.class::isInstance)) {
        throw Supported.refusal("batch norm inside Bidirectional", "put it after that layer");
      }
    }
    return members.stream()
        .filter(member -> COMPUTING.stream().anyMatch(kind -> kind.isInstance(member)))
        .map(member -> member.getClass().getName())
        .filter(
            name ->
                !name.startsWith("org.deeplearning4j.nn.") && !name.startsWith("org.nd4j.linalg."))
        .distinct()
        .toList();
  }

  /** Whether it has dropout or noise, whose masks only ND4J draws as a plain model does. */
  static boolean hasDropout(Serializable configuration) {
    return members(configuration).stream().anyMatch(IDropout.class::isInstance);
  }

  /** Fails on every rank, with the first difference, unless all have the same network. */
  static void requireSame(Object configuration, boolean hasUpdaterState, Rank rank) {
    if (rank.count() == 1) {
      return;
    }
    List<String> lines = new ArrayList<>();
    try {
      flatten("", NeuralNetConfiguration.mapper().valueToTree(configuration), lines);
    } catch (IllegalArgumentException notJson) {
      // The engine still compares every tensor's name, shape and updater.
      lines.add("a configuration that has no JSON form");
    }
    lines.add(hasUpdaterState ? "updater state" : "no updater state");
    Supported.requireSame("networks", lines, rank);
  }

  private static void flatten(String path, JsonNode node, List<String> lines) {
    if (node.isObject()) {
      node.fields()
          .forEachRemaining(
              field -> {
                if (!UNCOMPARED.contains(field.getKey())) {
                  flatten(
                      path.isEmpty() ? field.getKey() : path + "." + field.getKey(),
                      field.getValue(),
                      lines);
                }
              });
    } else if (node.isArray()) {
      for (int index = 0; index < node.size(); index++) {
        flatten(path + "[" + index + "]", node.get(index), lines);
      }
    } else {
      lines.add(path + " = " + node);
    }
  }
}
