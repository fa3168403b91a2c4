package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.lower.Topology;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.layers.IOutputLayer;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.graph.util.GraphIndices;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.updater.graph.ComputationGraphUpdater;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** A {@link ComputationGraph} that is being sharded. */
public final class Dl4jGraph implements Dl4jModel<ComputationGraph> {
  private final ComputationGraph graph;
  private final Runnable backpropagation;
  private final Supplier<Layer[]> layers;

  /** By vertex index, in topological order. */
  private final Map<Integer, ParameterizedLayer> parts = new LinkedHashMap<>();

  private final List<String> order = new ArrayList<>();

  /** Checks a graph that has no vertices yet. The functions do what only a subclass can. */
  public Dl4jGraph(ComputationGraph graph, Runnable backpropagation, Supplier<Layer[]> layers) {
    this.layers = layers;
    this.graph = graph;
    this.backpropagation = backpropagation;
    Configurations.requireSupported(graph.conf(), configuration().getDataType());
    GraphIndices indices = graph.calculateIndices();
    for (int index : indices.getTopologicalSortOrder()) {
      String name = Objects.requireNonNull(indices.getIdxToName().get(index));
      GraphVertex vertex = configuration().getVertices().get(name);
      if (vertex == null) {
        continue;
      }
      order.add(name);
      if (vertex instanceof LayerVertex layer) {
        Configurations.requireSupported(name, layer.getLayerConf().getLayer());
      }
      vertex.setDataType(DataType.FLOAT);
      if (vertex.numParams(true) > 0) {
        ParameterizedLayer.Maker maker =
            (weights, fresh) ->
                vertex.instantiate(graph, name, index, weights, fresh, DataType.FLOAT);
        parts.put(index, new ParameterizedLayer(name, vertex.numParams(true), maker, true));
      }
    }
  }

  /** Has DL4J wire the graph around the parts' instances. */
  public void wire() {
    Map<String, GraphVertex> vertices = configuration().getVertices();
    Map<String, GraphVertex> originals = new LinkedHashMap<>(vertices);
    for (ParameterizedLayer part : parts.values()) {
      vertices.compute(part.name(), (_, vertex) -> new ExistingVertex(vertex, part.instance()));
    }
    graph.init();
    vertices.putAll(originals);
  }

  @Override
  public ComputationGraph model() {
    return graph;
  }

  @Override
  public ComputationGraphConfiguration configuration() {
    return graph.getConfiguration();
  }

  @Override
  public List<ParameterizedLayer> parts() {
    return List.copyOf(parts.values());
  }

  @Override
  public List<ParameterizedLayer> drawOrder() {
    return List.copyOf(new TreeMap<>(parts).values());
  }

  @Override
  public List<Layer> layers() {
    return List.of(layers.get());
  }

  @Override
  public boolean truncatesTime() {
    return configuration().getBackpropType() == BackpropType.TruncatedBPTT;
  }

  @Override
  public Collection<TrainingListener> listeners() {
    return graph.getListeners();
  }

  @Override
  public boolean needsLabels() {
    return Arrays.stream(layers.get())
        .allMatch(layer -> !(layer instanceof IOutputLayer output) || output.needsLabels());
  }

  @Override
  public double tryOut(MultiDataSet batch) {
    try {
      return graph.score(batch);
    } finally {
      graph.clearLayerMaskArrays();
      graph.clearLayersStates();
    }
  }

  @Override
  public void backpropagate() {
    backpropagation.run();
  }

  @Override
  public double penalty() {
    return graph.calcRegularizationScore(true);
  }

  @Override
  public void setScore(double score) {
    graph.setScore(score);
  }

  @Override
  public void setEpoch(int epoch) {
    configuration().setEpochCount(epoch);
  }

  @Override
  public void setEtlMillis(long millis) {
    graph.setLastEtlTime(millis);
  }

  @Override
  public Topology topology() {
    return Topology.of(configuration(), order);
  }

  @Override
  public void show(RankBatch batch) {
    if (batch.rows() > 0) {
      graph.setInputs(batch.features());
      graph.setLabels(batch.labels());
      return;
    }
    INDArray array = Nd4j.create(DataType.FLOAT, 0, 0);
    graph.setInputs(Collections.nCopies(graph.getNumInputArrays(), array).toArray(INDArray[]::new));
    graph.setLabels(
        Collections.nCopies(graph.getNumOutputArrays(), array).toArray(INDArray[]::new));
  }

  @Override
  public ComputationGraph plainOver(INDArray weights) {
    ComputationGraph plain = new ComputationGraph(Configurations.copy(configuration()));
    plain.init(weights, false);
    return plain;
  }

  @Override
  public BaseMultiLayerUpdater<?> updaterOf(ComputationGraph plain) {
    return plain.getUpdater();
  }

  @Override
  public BaseMultiLayerUpdater<?> readOnlyUpdaterFor(
      ComputationGraph plain, UnaryOperator<@Nullable INDArray> shown) {
    return new ComputationGraphUpdater(plain) {
      @Override
      public void setStateViewArray(INDArray state) {
        throw ModelCopies.changeOfUpdater();
      }

      @Override
      public @Nullable INDArray getStateViewArray() {
        return shown.apply(super.getStateViewArray());
      }
    };
  }
}
