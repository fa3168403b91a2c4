package io.zero4j.nd4j;

import static java.util.Map.entry;
import static org.nd4j.linalg.indexing.NDArrayIndex.all;
import static org.nd4j.linalg.indexing.NDArrayIndex.interval;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration.GraphBuilder;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.zoo.model.TextGenerationLSTM;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;

/** The models of DL4J's zoo, for the smallest images that they take. */
final class ZooModels {
  private static final int ROWS = 4;
  private static final int CLASSES = 2;
  private static final Pattern WIDTH = Pattern.compile("(\"(?:nin|nout|numChannels)\" *: *)(\\d+)");
  private static final Map<String, Integer> SIZES =
      Map.ofEntries(
          entry("LeNet", 12),
          entry("AlexNet", 115),
          entry("VGG16", 32),
          entry("VGG19", 32),
          entry("ResNet50", 135),
          entry("Darknet19", 64),
          entry("TinyYOLO", 64),
          entry("YOLO2", 64),
          entry("SqueezeNet", 47),
          entry("Xception", 47),
          entry("UNet", 16),
          entry("FaceNetNN4Small2", 96),
          entry("TextGenerationLSTM", 60));

  private ZooModels() {}

  /**
   * One step of a model whose layers are {@code narrowing} times narrower, and are then changed.
   */
  static Parity parity(String name, int narrowing, Consumer<Layer> change) {
    int size = SIZES.get(name);
    ComputationGraphConfiguration conf = configuration(name, size, narrowing);
    conf.getVertices().values().stream()
        .filter(LayerVertex.class::isInstance)
        .map(vertex -> ((LayerVertex) vertex).getLayerConf().getLayer())
        .forEach(change.andThen(ZooModels::makeComparable));
    Random random = new Random(1);
    if (name.equals("TextGenerationLSTM")) {
      return Parity.of(conf, List.of(text(random, size)));
    }
    INDArray images = Nets.normal(random, ROWS, 3, size, size);
    INDArray labels =
        switch (name) {
          case "TinyYOLO", "YOLO2" -> objects(random, ROWS, size / 32);
          case "UNet" -> Nets.normal(random, ROWS, 1, size, size).gt(0).castTo(images.dataType());
          default -> Nd4j.vstack(Nd4j.eye(CLASSES), Nd4j.eye(CLASSES));
        };
    return Parity.of(conf, List.of(new DataSet(images, labels)));
  }

  /**
   * Dropout draws other masks than ours. An adaptive updater would blow up the rounding noise that
   * is all the gradient of a bias before batch norm.
   */
  private static void makeComparable(Layer layer) {
    layer.setIDropout(null);
    if (layer instanceof BaseLayer trained) {
      trained.setIUpdater(new Sgd(0.1));
    }
  }

  /** Two segments of its truncated BPTT, over an alphabet of three. */
  private static DataSet text(Random random, int length) {
    INDArray letters = Nd4j.zeros(ROWS, 3, length + 1);
    for (int at = 0; at < ROWS * (length + 1); at++) {
      letters.putScalar(at % ROWS, random.nextInt(3), at / ROWS, 1);
    }
    return new DataSet(
        letters.get(all(), all(), interval(0, length)).dup(),
        letters.get(all(), all(), interval(1, length + 1)).dup());
  }

  /** YOLO's labels, with an object in every other cell. */
  static INDArray objects(Random random, int rows, int grid) {
    INDArray labels = Nd4j.zeros(rows, 4 + CLASSES, grid, grid);
    for (int cell = 0; cell < rows * grid * grid; cell += 2) {
      int y = cell / grid % grid;
      int x = cell % grid;
      float[] centre = {x + random.nextFloat(0.1f, 0.9f), y + random.nextFloat(0.1f, 0.9f)};
      for (int axis = 0; axis < 2; axis++) {
        float half = random.nextFloat(0.1f, 1);
        labels.putScalar(cell / grid / grid, axis, y, x, centre[axis] - half);
        labels.putScalar(cell / grid / grid, 2 + axis, y, x, centre[axis] + half);
      }
      labels.putScalar(cell / grid / grid, 4 + random.nextInt(CLASSES), y, x, 1);
    }
    return labels;
  }

  private static ComputationGraphConfiguration configuration(String name, int size, int narrowing) {
    return switch (described(name, size)) {
      case MultiLayerConfiguration stack ->
          Parity.asGraph(MultiLayerConfiguration.fromJson(narrowed(stack.toJson(), narrowing)));
      case GraphBuilder graph -> {
        if (graph.getNetworkInputs().isEmpty()) {
          graph.addInputs("input").setInputTypes(InputType.convolutional(size, size, 3));
        }
        yield ComputationGraphConfiguration.fromJson(narrowed(graph.build().toJson(), narrowing));
      }
      case Object whole ->
          ComputationGraphConfiguration.fromJson(
              narrowed(((ComputationGraphConfiguration) whole).toJson(), narrowing));
    };
  }

  private static String narrowed(String json, int narrowing) {
    return WIDTH
        .matcher(json)
        .replaceAll(
            found -> {
              int width = Integer.parseInt(found.group(2));
              return found.group(1) + (width % narrowing == 0 ? width / narrowing : width);
            });
  }

  /** The models' builders share no type, and neither do the methods that describe them. */
  private static Object described(String name, int size) {
    if (name.equals("TextGenerationLSTM")) {
      return TextGenerationLSTM.builder()
          .totalUniqueCharacters(3)
          .inputShape(new int[] {size, 3})
          .build()
          .conf();
    }
    try {
      Class<?> type = Class.forName("org.deeplearning4j.zoo.model." + name);
      Object builder = type.getMethod("builder").invoke(null);
      builder.getClass().getMethod("numClasses", int.class).invoke(builder, CLASSES);
      builder
          .getClass()
          .getMethod("inputShape", int[].class)
          .invoke(builder, (Object) new int[] {3, size, size});
      return Arrays.stream(type.getMethods())
          .filter(
              method ->
                  method.getName().matches("conf|graphBuilder") && method.getParameterCount() == 0)
          .findFirst()
          .orElseThrow()
          .invoke(builder.getClass().getMethod("build").invoke(builder));
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("the zoo cannot describe " + name, e);
    }
  }
}
