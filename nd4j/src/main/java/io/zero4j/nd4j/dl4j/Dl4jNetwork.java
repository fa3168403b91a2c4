package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.lower.Topology;
import io.zero4j.nd4j.shard.Supported;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.updater.MultiLayerUpdater;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** A {@link MultiLayerNetwork} that is being sharded. */
public final class Dl4jNetwork implements Dl4jModel<MultiLayerNetwork> {
  private final MultiLayerNetwork network;
  private final Runnable backpropagation;
  private final Consumer<DataSet> show;
  private final Layer[] layers;

  /** By layer index. */
  private final Map<Integer, ParameterizedLayer> parts = new TreeMap<>();

  /** Checks a network that has no layers yet. The functions do what only a subclass can. */
  public Dl4jNetwork(MultiLayerNetwork network, Runnable backpropagation, Consumer<DataSet> show) {
    this.network = network;
    this.backpropagation = backpropagation;
    this.show = show;
    layers = new Layer[network.getnLayers()];
    Configurations.requireSupported(network.conf(), configuration().getDataType());
    boolean reached = true;
    for (int i = network.getnLayers() - 1; i >= 0; i--) {
      int index = i;
      String name = Integer.toString(index);
      NeuralNetConfiguration conf = configuration().getConf(index);
      Configurations.requireSupported(name, conf.getLayer());
      conf.getLayer().setDataType(DataType.FLOAT);
      reached &= !(conf.getLayer() instanceof FrozenLayer);
      long elements = conf.getLayer().initializer().numParams(conf);
      if (elements > 0) {
        ParameterizedLayer.Maker maker = (weights, fresh) -> make(index, weights, fresh);
        parts.put(index, new ParameterizedLayer(name, elements, maker, reached));
      } else {
        // A layer that cannot be made should fail before there is an engine to free.
        make(index, null, false);
      }
    }
  }

  private Layer make(int index, @Nullable INDArray weights, boolean initialize) {
    NeuralNetConfiguration conf = configuration().getConf(index);
    return conf.getLayer()
        .instantiate(conf, listeners(), index, weights, initialize, DataType.FLOAT);
  }

  /** The array in which the network is to hold its layers, which it also enters by name. */
  public Layer[] makeLayers(Map<String, Layer> byName) {
    for (int index = 0; index < layers.length; index++) {
      ParameterizedLayer part = parts.get(index);
      layers[index] = part == null ? make(index, null, false) : (Layer) part.instance();
      byName.put(configuration().getConf(index).getLayer().getLayerName(), layers[index]);
    }
    return layers;
  }

  /**
   * Whether this layer is the last, and {@code setLayerMaskArrays} has left no mask for the next
   * call.
   */
  public static boolean endsPlainly(Layer[] layers, int last) {
    return last == layers.length - 1 && !holdsMasks(layers);
  }

  private static boolean holdsMasks(Layer[] layers) {
    return Arrays.stream(layers).anyMatch(layer -> layer.getMaskArray() != null);
  }

  @Override
  public void requireOwnMasks(RankBatch batch) {
    if (batch.featuresMasks() == null && batch.labelsMasks() == null && holdsMasks(layers)) {
      network.clearLayerMaskArrays();
      throw Supported.refusal("fit under the masks of setLayerMaskArrays", "pass them to fit");
    }
  }

  @Override
  public MultiLayerNetwork model() {
    return network;
  }

  @Override
  public MultiLayerConfiguration configuration() {
    return network.getLayerWiseConfigurations();
  }

  @Override
  public List<ParameterizedLayer> parts() {
    return List.copyOf(parts.values());
  }

  @Override
  public List<ParameterizedLayer> drawOrder() {
    return parts();
  }

  @Override
  public List<Layer> layers() {
    return List.of(layers);
  }

  @Override
  public boolean truncatesTime() {
    return configuration().getBackpropType() == BackpropType.TruncatedBPTT;
  }

  @Override
  public Collection<TrainingListener> listeners() {
    return network.getListeners();
  }

  @Override
  public boolean needsLabels() {
    return true;
  }

  @Override
  public double tryOut(MultiDataSet batch) {
    try {
      return network.score(
          new DataSet(
              batch.getFeatures(0),
              batch.getLabels(0),
              batch.getFeaturesMaskArray(0),
              batch.getLabelsMaskArray(0)));
    } finally {
      network.clearLayerMaskArrays();
      network.clearLayersStates();
    }
  }

  @Override
  public void backpropagate() {
    backpropagation.run();
  }

  @Override
  public double penalty() {
    return network.calcRegularizationScore(true);
  }

  @Override
  public void setScore(double score) {
    network.setScore(score);
  }

  @Override
  public void setEpoch(int epoch) {
    configuration().setEpochCount(epoch);
  }

  @Override
  public void setEtlMillis(long millis) {
    network.setLastEtlTime(millis);
  }

  @Override
  public void show(RankBatch batch) {
    INDArray none = Nd4j.create(DataType.FLOAT, 0, 0);
    show.accept(batch.rows() > 0 ? batch.asSingle() : new DataSet(none, none));
  }

  @Override
  public Topology topology() {
    return Topology.of(configuration());
  }

  @Override
  public MultiLayerNetwork plainOver(INDArray weights) {
    MultiLayerNetwork plain = new MultiLayerNetwork(Configurations.copy(configuration()));
    plain.init(weights, false);
    return plain;
  }

  @Override
  public BaseMultiLayerUpdater<?> updaterOf(MultiLayerNetwork plain) {
    return (BaseMultiLayerUpdater<?>) plain.getUpdater();
  }

  @Override
  public BaseMultiLayerUpdater<?> readOnlyUpdaterFor(
      MultiLayerNetwork plain, UnaryOperator<@Nullable INDArray> shown) {
    return new MultiLayerUpdater(plain) {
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
