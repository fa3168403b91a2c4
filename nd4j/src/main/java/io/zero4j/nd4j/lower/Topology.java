package io.zero4j.nd4j.lower;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.conf.layers.Layer;

/**
 * A network or a graph, as vertices.
 *
 * @param vertices in the order of forward
 */
public record Topology(
    List<String> inputs, List<Vertex> vertices, List<String> outputs, boolean truncatesTime) {
  /** Its name is what DL4J puts before its parameters' keys. */
  record Vertex(String name, GraphVertex conf, List<String> inputs) {
    Optional<Layer> layer() {
      return conf instanceof LayerVertex vertex
          ? Optional.of(vertex.getLayerConf().getLayer())
          : Optional.empty();
    }

    @Override
    public String toString() {
      Object kind = layer().<Object>map(layer -> layer).orElse(conf);
      return (conf instanceof LayerVertex ? "layer " : "vertex ")
          + name
          + " ("
          + kind.getClass().getSimpleName()
          + ")";
    }
  }

  public static Topology of(MultiLayerConfiguration conf) {
    List<Vertex> vertices = new ArrayList<>();
    String last = "input";
    for (int index = 0; index < conf.getConfs().size(); index++) {
      vertices.add(
          new Vertex(
              Integer.toString(index),
              new LayerVertex(conf.getConf(index), conf.getInputPreProcess(index)),
              List.of(last)));
      last = vertices.getLast().name;
    }
    return new Topology(
        List.of("input"),
        vertices,
        List.of(last),
        conf.getBackpropType() == BackpropType.TruncatedBPTT);
  }

  /** {@code order} names the vertices in the order of forward. */
  public static Topology of(ComputationGraphConfiguration conf, List<String> order) {
    List<Vertex> vertices =
        order.stream()
            .map(
                name ->
                    new Vertex(
                        name,
                        Objects.requireNonNull(conf.getVertices().get(name)),
                        Objects.requireNonNull(conf.getVertexInputs().get(name))))
            .toList();
    return new Topology(
        conf.getNetworkInputs(),
        vertices,
        conf.getNetworkOutputs(),
        conf.getBackpropType() == BackpropType.TruncatedBPTT);
  }
}
