package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.dl4j.Configurations;
import io.zero4j.nd4j.dl4j.Part;
import io.zero4j.nd4j.dl4j.ShardedModel;
import io.zero4j.runtime.BadInputException;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.jspecify.annotations.Nullable;
import org.nd4j.common.primitives.Pair;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.schedule.ISchedule;

/**
 * A {@link MultiLayerNetwork} whose training state is sharded over ranks. Each rank fits its own
 * rows, and a step is that of a plain network on all of them.
 *
 * {@snippet :
 * Zero.spawn(4, rank -> {
 *   try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
 *     net.fit(Batches.split(batches(), rank));
 *     MultiLayerNetwork whole = net.consolidate();
 *   }
 * });
 * }
 *
 * <p>All ranks call together whatever trains or sets weights, and at stage 3 also whatever uses or
 * reads them. {@code params}, {@code getParam} and {@code paramTable} return copies; an edit made
 * to one before the next update is written back. Calls that need whole gradients throw {@link
 * BadInputException}. {@code docs/wrappers.md} has the details.
 */
public final class ShardedNetwork extends MultiLayerNetwork implements AutoCloseable {
  private static final long serialVersionUID = 1;

  private final transient ShardedModel sharded;

  private ShardedNetwork(
      MultiLayerConfiguration conf,
      ShardedModel.@Nullable Source source,
      ZeroConfig config,
      Rank rank) {
    super(conf);
    ShardedModel.requireSupported(conf(), conf.getDataType(), rank);
    Map<Integer, Part> parts = parts(rank);
    List<Part> inOrder = List.copyOf(parts.values());
    ShardedModel.Host host =
        new ShardedModel.Host(
            this,
            conf,
            conf.getBackpropType() == BackpropType.TruncatedBPTT,
            super::computeGradientAndScore,
            () -> calcRegularizationScore(true),
            this::setScore,
            this::getListeners);
    sharded = new ShardedModel(host, inOrder, inOrder, source, config, rank);
    layers = new Layer[getnLayers()];
    for (int index = 0; index < layers.length; index++) {
      Part part = parts.get(index);
      layers[index] = part == null ? make(index, null, false) : (Layer) sharded.standIn(part);
      layerMap.put(conf.getConf(index).getLayer().getLayerName(), layers[index]);
    }
    solver = sharded.solver();
    init();
    initCalled = true;
  }

  /**
   * Makes a network with the weights that a plain one would get from rank 0's seed. No rank holds
   * more than one whole layer meanwhile. All ranks call this together.
   *
   * @param conf is copied, so ranks may share it
   * @throws BadInputException if something in it is not supported, or the ranks' networks differ
   */
  public static ShardedNetwork of(MultiLayerConfiguration conf, ZeroConfig config, Rank rank) {
    return new ShardedNetwork(Configurations.copy(conf), null, config, rank);
  }

  /**
   * Copies a network: rank 0's weights and updater state, and this rank's listeners. The original
   * is not changed or kept. All ranks call this together.
   */
  public static ShardedNetwork of(MultiLayerNetwork network, ZeroConfig config, Rank rank) {
    MultiLayerConfiguration conf = Configurations.copy(network.getLayerWiseConfigurations());
    ShardedModel.Source source = null;
    if (network.isInitCalled()) {
      source = new ShardedModel.Source(network.params(), network.getUpdater(false));
      for (int index = 0; index < network.getnLayers(); index++) {
        ShardedModel.freezeLike(network.getLayer(index), conf.getConf(index));
      }
    }
    ShardedNetwork copy = new ShardedNetwork(conf, source, config, rank);
    copy.setListeners(List.copyOf(network.getListeners()));
    return copy;
  }

  private Map<Integer, Part> parts(Rank rank) {
    Map<Integer, Part> parts = new TreeMap<>();
    boolean reached = true;
    for (int i = getnLayers() - 1; i >= 0; i--) {
      int index = i;
      NeuralNetConfiguration conf = layerWiseConfigurations.getConf(index);
      Part.requireSupported(Integer.toString(index), conf.getLayer(), rank);
      conf.getLayer().setDataType(DataType.FLOAT);
      reached &= !(conf.getLayer() instanceof FrozenLayer);
      long elements = conf.getLayer().initializer().numParams(conf);
      if (elements > 0) {
        parts.put(
            index,
            new Part(
                Integer.toString(index),
                elements,
                (weights, fresh) -> make(index, weights, fresh),
                reached));
      } else {
        // A layer that cannot be made should fail before there is an engine to free.
        make(index, null, false);
      }
    }
    return parts;
  }

  private Layer make(int index, @Nullable INDArray weights, boolean initialize) {
    NeuralNetConfiguration conf = layerWiseConfigurations.getConf(index);
    return conf.getLayer()
        .instantiate(conf, trainingListeners, index, weights, initialize, DataType.FLOAT);
  }

  /**
   * A plain network with the present weights and a fresh updater. At stage 3 all ranks call this
   * together.
   */
  public MultiLayerNetwork consolidate() {
    return consolidate(false);
  }

  /** The same, with the updater's state if asked for; for that all ranks call this together. */
  public MultiLayerNetwork consolidate(boolean withUpdaterState) {
    MultiLayerNetwork plain = plainOver(sharded.copyOfParams());
    if (withUpdaterState) {
      sharded.exportUpdater(() -> (BaseMultiLayerUpdater<?>) plain.getUpdater());
    }
    return plain;
  }

  private MultiLayerNetwork plainOver(INDArray weights) {
    MultiLayerNetwork plain = new MultiLayerNetwork(Configurations.copy(layerWiseConfigurations));
    plain.init(weights, false);
    return plain;
  }

  /**
   * Consolidates, and has rank 0 write a file that stock DL4J loads. All ranks call this together.
   */
  @Override
  public void save(File file, boolean saveUpdater) throws IOException {
    sharded.save(consolidate(saveUpdater), file, saveUpdater);
  }

  /**
   * Saves weights, updater state, counters and random state as a sharded checkpoint, which any
   * number of ranks can load at any stage. The files are written in the background. All ranks call
   * this together.
   *
   * @param folder new or empty, on a file system that all ranks share
   */
  public void saveCheckpoint(Path folder) {
    saveCheckpoint(folder, Map.of());
  }

  /** The same with the caller's own state, such as its place in the data, which a load returns. */
  public void saveCheckpoint(Path folder, Map<String, String> own) {
    sharded.steps().save(folder, own);
  }

  /** Goes on from a checkpoint of the same model. All ranks call this together. */
  public Map<String, String> loadCheckpoint(Path folder) {
    return sharded.steps().load(folder);
  }

  /** Fits this rank's rows. A rank that has none passes null or empty features. */
  @Override
  public synchronized void fit(
      @Nullable INDArray features,
      @Nullable INDArray labels,
      @Nullable INDArray featuresMask,
      @Nullable INDArray labelsMask) {
    sharded.fitBatch(features, () -> super.fit(features, labels, featuresMask, labelsMask));
  }

  @Override
  public void fit(MultiDataSet batch) {
    if (batch.getFeatures() == null) {
      fit(null, null, null, null);
    } else if (batch.numFeatureArrays() == 1 && batch.numLabelsArrays() == 1) {
      fit(
          batch.getFeatures(0),
          batch.getLabels(0),
          batch.getFeaturesMaskArray(0),
          batch.getLabelsMaskArray(0));
    } else {
      throw new BadInputException(
          "a network takes one array of features and one of labels: use a ShardedGraph");
    }
  }

  @Override
  public void fit(DataSetIterator batches) {
    fit(new MultiDataSetIteratorAdapter(batches));
  }

  /** Fits an epoch, which ends when no rank has batches left. */
  @Override
  public void fit(MultiDataSetIterator batches) {
    sharded.fitEpoch(batches, this::fit, this::setLastEtlTime);
    incrementEpochCount();
  }

  @Override
  @SuppressWarnings({"unchecked", "rawtypes"})
  public <T extends IEvaluation> T[] doEvaluation(DataSetIterator batches, T... evaluations) {
    return sharded.evaluate(() -> super.doEvaluation(batches, evaluations));
  }

  @Override
  public INDArray output(DataSetIterator batches, boolean train) {
    return sharded.evaluate(() -> super.output(batches, train));
  }

  @Override
  public INDArray params() {
    return sharded.params();
  }

  @Override
  public void setParams(INDArray params) {
    sharded.setParams(params);
  }

  @Override
  public long numParams() {
    return sharded.elements();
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
  public void setLearningRate(int layer, double rate) {
    sharded.setLearningRate(List.of(getLayer(layer)), rate, null);
  }

  @Override
  public void setLearningRate(int layer, ISchedule schedule) {
    sharded.setLearningRate(List.of(getLayer(layer)), Double.NaN, schedule);
  }

  @Override
  public String summary(@Nullable InputType input) {
    return sharded.describe(weights -> plainOver(weights).summary(input));
  }

  @Override
  public void clear() {
    super.clear();
    solver = sharded.solver();
  }

  /** Does nothing: gradients live in the engine. */
  @Override
  public void initGradientsView() {}

  @Override
  public void computeGradientAndScore() {
    throw ShardedModel.refusal("computeGradientAndScore");
  }

  @Override
  public Pair<Gradient, INDArray> calculateGradients(
      INDArray features, INDArray labels, INDArray featuresMask, INDArray labelsMask) {
    throw ShardedModel.refusal("calculateGradients");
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
  public void pretrainLayer(int layer, INDArray features) {
    throw ShardedModel.refusal("pretrain");
  }

  @Override
  public void setLayers(Layer[] replacements) {
    throw ShardedModel.refusal("setLayers");
  }

  @Override
  public MultiLayerNetwork clone() {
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
