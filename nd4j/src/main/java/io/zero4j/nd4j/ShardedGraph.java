package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.dl4j.Configurations;
import io.zero4j.nd4j.dl4j.MadeVertex;
import io.zero4j.nd4j.dl4j.Part;
import io.zero4j.nd4j.dl4j.ShardedModel;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.graph.util.GraphIndices;
import org.jspecify.annotations.Nullable;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.schedule.ISchedule;

/**
 * A {@link ComputationGraph} whose training state is sharded over ranks. All that is said of {@link
 * ShardedNetwork} holds for it.
 */
public final class ShardedGraph extends ComputationGraph implements AutoCloseable {
  private static final long serialVersionUID = 1;

  private final transient ShardedModel sharded;

  private ShardedGraph(
      ComputationGraphConfiguration conf,
      ShardedModel.@Nullable Source source,
      ZeroConfig config,
      Rank rank) {
    super(conf);
    ShardedModel.requireSupported(conf(), conf.getDataType(), rank);
    GraphIndices indices = calculateIndices();
    Map<Integer, Part> parts = parts(indices, rank);
    ShardedModel.Host host =
        new ShardedModel.Host(
            this,
            conf,
            conf.getBackpropType() == BackpropType.TruncatedBPTT,
            super::computeGradientAndScore,
            () -> calcRegularizationScore(true),
            this::setScore,
            this::getListeners);
    sharded =
        new ShardedModel(
            host,
            List.copyOf(parts.values()),
            List.copyOf(new TreeMap<>(parts).values()),
            source,
            config,
            rank);
    solver = sharded.solver();
    Map<String, GraphVertex> originals = new LinkedHashMap<>(conf.getVertices());
    parts.forEach(
        (index, part) ->
            conf.getVertices()
                .compute(
                    indices.getIdxToName().get(index),
                    (_, vertex) -> new MadeVertex(vertex, sharded.standIn(part))));
    sharded.closingOnFailure(this::init);
    conf.getVertices().putAll(originals);
  }

  /** See {@link ShardedNetwork#of(MultiLayerConfiguration, ZeroConfig, Rank)}. */
  public static ShardedGraph of(ComputationGraphConfiguration conf, ZeroConfig config, Rank rank) {
    return new ShardedGraph(Configurations.copy(conf), null, config, rank);
  }

  /** See {@link ShardedNetwork#of(MultiLayerNetwork, ZeroConfig, Rank)}. */
  public static ShardedGraph of(ComputationGraph graph, ZeroConfig config, Rank rank) {
    ComputationGraphConfiguration conf = Configurations.copy(graph.getConfiguration());
    ShardedModel.Source source = null;
    if (graph.getVertices() != null) {
      source = new ShardedModel.Source(graph.params(), graph.getUpdater(false));
      conf.getVertices()
          .forEach(
              (name, vertex) -> {
                if (vertex instanceof LayerVertex layer) {
                  ShardedModel.freezeLike(graph.getLayer(name), layer.getLayerConf());
                }
              });
    }
    ShardedGraph copy = new ShardedGraph(conf, source, config, rank);
    copy.setListeners(List.copyOf(graph.getListeners()));
    return copy;
  }

  /** By vertex index, in topological order. */
  private Map<Integer, Part> parts(GraphIndices indices, Rank rank) {
    Map<Integer, Part> parts = new LinkedHashMap<>();
    for (int index : indices.getTopologicalSortOrder()) {
      String name = Objects.requireNonNull(indices.getIdxToName().get(index));
      GraphVertex vertex = configuration.getVertices().get(name);
      if (vertex == null) {
        continue;
      }
      if (vertex instanceof LayerVertex layer) {
        Part.requireSupported(name, layer.getLayerConf().getLayer(), rank);
      }
      vertex.setDataType(DataType.FLOAT);
      if (vertex.numParams(true) > 0) {
        Part.Maker maker =
            (weights, fresh) ->
                vertex.instantiate(this, name, index, weights, fresh, DataType.FLOAT);
        parts.put(index, new Part(name, vertex.numParams(true), maker, true));
      }
    }
    return parts;
  }

  /** See {@link ShardedNetwork#consolidate()}. */
  public ComputationGraph consolidate() {
    return consolidate(false);
  }

  /** See {@link ShardedNetwork#consolidate(boolean)}. */
  public ComputationGraph consolidate(boolean withUpdaterState) {
    ComputationGraph plain = plainOver(sharded.copyOfParams());
    if (withUpdaterState) {
      sharded.exportUpdater(plain::getUpdater);
    }
    return plain;
  }

  private ComputationGraph plainOver(INDArray weights) {
    ComputationGraph plain = new ComputationGraph(Configurations.copy(configuration));
    plain.init(weights, false);
    return plain;
  }

  /** See {@link ShardedNetwork#save(File, boolean)}. */
  @Override
  public void save(File file, boolean saveUpdater) throws IOException {
    sharded.save(consolidate(saveUpdater), file, saveUpdater);
  }

  /** See {@link ShardedNetwork#saveCheckpoint}. */
  public void saveCheckpoint(Path folder) {
    saveCheckpoint(folder, Map.of());
  }

  /** The same with the caller's own state, such as its place in the data, which a load returns. */
  public void saveCheckpoint(Path folder, Map<String, String> own) {
    sharded.steps().save(folder, own);
  }

  /** See {@link ShardedNetwork#loadCheckpoint}. */
  public Map<String, String> loadCheckpoint(Path folder) {
    return sharded.steps().load(folder);
  }

  /** Fits this rank's rows. A rank that has none passes null or empty inputs. */
  @Override
  public void fit(
      INDArray @Nullable [] inputs,
      INDArray[] labels,
      INDArray[] inputMasks,
      INDArray[] labelMasks) {
    sharded.fitBatch(
        inputs == null || inputs.length == 0 ? null : inputs[0],
        () -> super.fit(inputs, labels, inputMasks, labelMasks));
  }

  /** Fits an epoch, which ends when no rank has batches left. */
  @Override
  public synchronized void fit(MultiDataSetIterator batches) {
    sharded.fitEpoch(batches, this::fit, this::setLastEtlTime);
    incrementEpochCount();
  }

  @Override
  @SuppressWarnings({"unchecked", "rawtypes"})
  public <T extends IEvaluation> T[] doEvaluation(MultiDataSetIterator batches, T... evaluations) {
    return sharded.evaluate(() -> super.doEvaluation(batches, evaluations));
  }

  @Override
  @SuppressWarnings("rawtypes")
  public <T extends IEvaluation> Map<Integer, T[]> evaluate(
      MultiDataSetIterator batches, Map<Integer, T[]> evaluations) {
    return sharded.evaluate(() -> super.evaluate(batches, evaluations));
  }

  @Override
  public INDArray[] output(MultiDataSetIterator batches) {
    return sharded.evaluate(() -> super.output(batches));
  }

  @Override
  public INDArray params() {
    return sharded.params();
  }

  @Override
  public void setParams(INDArray params) {
    sharded.setParams(params);
  }

  /** A copy of the updater's state. All ranks call this together. */
  @Override
  public INDArray updaterState() {
    return consolidate(true).updaterState();
  }

  @Override
  public void setLearningRate(double rate) {
    sharded.setLearningRate(List.of(layers), rate, null);
  }

  @Override
  public void setLearningRate(ISchedule schedule) {
    sharded.setLearningRate(List.of(layers), Double.NaN, schedule);
  }

  @Override
  public void setLearningRate(String layer, double rate) {
    sharded.setLearningRate(List.of(getLayer(layer)), rate, null);
  }

  @Override
  public void setLearningRate(String layer, ISchedule schedule) {
    sharded.setLearningRate(List.of(getLayer(layer)), Double.NaN, schedule);
  }

  @Override
  public String summary(InputType @Nullable ... inputs) {
    return sharded.describe(weights -> plainOver(weights).summary(inputs));
  }

  /** Does nothing: gradients live in the engine. */
  @Override
  public void initGradientsView() {}

  @Override
  public void computeGradientAndScore() {
    throw ShardedModel.refusal("computeGradientAndScore");
  }

  @Override
  public Gradient gradient() {
    throw ShardedModel.refusal("gradient");
  }

  @Override
  public Gradient getGradient() {
    return gradient();
  }

  @Override
  public INDArray getFlattenedGradients() {
    throw ShardedModel.refusal("getFlattenedGradients");
  }

  @Override
  public INDArray getGradientsViewArray() {
    throw ShardedModel.refusal("getGradientsViewArray");
  }

  @Override
  public void pretrain(MultiDataSetIterator batches, int epochs) {
    throw ShardedModel.refusal("pretrain");
  }

  @Override
  public ComputationGraph clone() {
    throw ShardedModel.refusal("clone");
  }

  /** Equal to itself alone, since comparing weights would need all ranks. */
  @Override
  public boolean equals(@Nullable Object other) {
    return this == other;
  }

  @Override
  public int hashCode() {
    return System.identityHashCode(this);
  }

  /** Frees the shards, and this thread's ND4J workspaces. */
  @Override
  public void close() {
    sharded.close();
  }
}
