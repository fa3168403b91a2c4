package io.zero4j.nd4j.lower;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.layers.Layer;

/**
 * The table of all that is lowered. It goes by exact classes, since a subclass may compute
 * anything.
 */
public final class Lowerings {
  static final Lowerings TABLE = new Lowerings();

  private final Map<Class<?>, LayerLowering<?>> layers = new HashMap<>();
  private final Map<Class<?>, VertexLowering<?>> vertices = new HashMap<>();
  private final Map<Class<?>, PreprocessorLowering<?>> preprocessors = new HashMap<>();

  private Lowerings() {
    FeedForwardLowerings.addTo(this);
    OutputLowering.addTo(this);
    VertexLowerings.addTo(this);
    PreprocessorLowerings.addTo(this);
    ConvolutionalLowerings.addTo(this);
    RecurrentLowerings.addTo(this);
  }

  <L extends Layer> void layer(Class<L> type, LayerLowering<? super L> lowering) {
    layers.put(type, lowering);
  }

  <V extends GraphVertex> void vertex(Class<V> type, VertexLowering<? super V> lowering) {
    vertices.put(type, lowering);
  }

  <P extends InputPreProcessor> void preprocessor(
      Class<P> type, PreprocessorLowering<? super P> lowering) {
    preprocessors.put(type, lowering);
  }

  @SuppressWarnings("unchecked")
  Optional<LayerLowering<Layer>> of(Layer conf) {
    return Optional.ofNullable((LayerLowering<Layer>) layers.get(conf.getClass()));
  }

  @SuppressWarnings("unchecked")
  Optional<VertexLowering<GraphVertex>> of(GraphVertex conf) {
    return Optional.ofNullable((VertexLowering<GraphVertex>) vertices.get(conf.getClass()));
  }

  @SuppressWarnings("unchecked")
  Optional<PreprocessorLowering<InputPreProcessor>> of(InputPreProcessor conf) {
    return Optional.ofNullable(
        (PreprocessorLowering<InputPreProcessor>) preprocessors.get(conf.getClass()));
  }

  /** The simple names of the classes of each kind, for the manual. */
  public static Map<String, List<String>> listing() {
    Map<String, List<String>> listing = new LinkedHashMap<>();
    listing.put("layers", names(TABLE.layers.keySet(), "Layer$"));
    listing.put("vertices", names(TABLE.vertices.keySet(), "Vertex$"));
    listing.put("preprocessors", names(TABLE.preprocessors.keySet(), "(Input)?PreProcessor$"));
    listing.put("activations", names(ActivationFunctions.classes(), "^Activation"));
    listing.put("losses", names(Criteria.classes(), "^Loss"));
    return listing;
  }

  private static List<String> names(Set<Class<?>> classes, String leftOut) {
    return classes.stream()
        .map(type -> type.getSimpleName().replaceFirst(leftOut, ""))
        .sorted()
        .toList();
  }
}
