package io.zero4j.nd4j.lower;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.nd4j.linalg.activations.IActivation;

/** What keeps a network from being lowered, whatever its batches. */
public final class UnsupportedLayers {
  private static final String ITS_CLASS = "its class";

  private UnsupportedLayers() {}

  /** A line for each layer or vertex that is in the way. */
  public static List<String> of(Topology network) {
    List<String> lines = new ArrayList<>();
    for (Topology.Vertex vertex : network.vertices()) {
      List<String> reasons = of(vertex, network);
      if (!reasons.isEmpty()) {
        lines.add(
            vertex
                + (reasons.equals(List.of(ITS_CLASS))
                    ? ""
                    : ", for " + String.join(" and ", reasons)));
      }
    }
    return lines;
  }

  private static List<String> of(Topology.Vertex vertex, Topology network) {
    if (vertex.conf().getClass() != LayerVertex.class) {
      return Lowerings.TABLE
          .of(vertex.conf())
          .map(lowering -> lowering.obstacles(vertex.conf()))
          .orElse(List.of(ITS_CLASS));
    }
    LayerVertex conf = (LayerVertex) vertex.conf();
    List<String> reasons = new ArrayList<>(of(conf.getLayerConf().getLayer()));
    if (conf.getPreProcessor() != null) {
      reasons.addAll(of(conf.getPreProcessor()));
    }
    if (vertex.inputs().size() != 1) {
      reasons.add("its several inputs");
    }
    if (!conf.getLayerConf().isMiniBatch() && network.outputs().contains(vertex.name())) {
      reasons.add("miniBatch(false)");
    }
    return reasons;
  }

  static List<String> of(InputPreProcessor conf) {
    return Lowerings.TABLE.of(conf).isPresent()
        ? List.of()
        : List.of("its " + conf.getClass().getSimpleName());
  }

  /** Those of a layer, which may be inside another. */
  static List<String> of(Layer conf) {
    Optional<LayerLowering<Layer>> lowering = Lowerings.TABLE.of(conf);
    if (lowering.isEmpty()) {
      return List.of(ITS_CLASS);
    }
    List<String> reasons = new ArrayList<>(lowering.get().obstacles(conf));
    IActivation activation =
        conf instanceof BaseLayer base
            ? base.getActivationFn()
            : conf instanceof ActivationLayer alone ? alone.getActivationFn() : null;
    if (activation != null && !ActivationFunctions.isLowered(activation)) {
      reasons.add("its activation " + activation);
    }
    if (conf instanceof BaseLayer base && base.getWeightNoise() != null) {
      reasons.add("its weight noise");
    }
    reasons.addAll(Dropouts.obstacles(conf));
    return reasons;
  }
}
