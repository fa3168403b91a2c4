package io.zero4j.nd4j;

import io.zero4j.nd4j.dl4j.ShardedModel;
import io.zero4j.nd4j.standin.StandIns;
import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.api.FwdPassType;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * The calls of a {@link ShardedNetwork} in which DL4J reaches for its layers' weights or gradients.
 * Those for weights go through stand-ins, which a lowered network has none of until then. Those for
 * gradients throw {@link BadInputException}.
 */
public abstract sealed class AbstractShardedNetwork extends MultiLayerNetwork
    permits ShardedNetwork {
  private static final long serialVersionUID = 1;

  final transient StandIns standIns = new StandIns(this::exchangeLayers);

  /** The layers as they were when a caller could first exchange one. */
  private transient Layer[] exposed = new Layer[0];

  AbstractShardedNetwork(MultiLayerConfiguration conf) {
    super(conf);
  }

  final void backpropagate() {
    super.computeGradientAndScore();
  }

  private void exchangeLayers() {
    Arrays.setAll(layers, this::getLayer);
    layerMap.replaceAll((name, _) -> getLayer(name));
    exposed = layers.clone();
  }

  @Override
  public Layer getLayer(int index) {
    return standIns.of(Layer.class, super.getLayer(index));
  }

  @Override
  public Layer getLayer(String name) {
    return standIns.of(Layer.class, super.getLayer(name));
  }

  /** DL4J's own asks for all layers, and so would have every evaluation install stand-ins. */
  @Override
  public Layer getOutputLayer() {
    Layer last = getLayer(layers.length - 1);
    return last instanceof FrozenLayerWithBackprop frozen ? frozen.getInsideLayer() : last;
  }

  @Override
  public synchronized Layer[] getLayers() {
    standIns.install();
    return super.getLayers();
  }

  @Override
  public INDArray getParam(String key) {
    standIns.install();
    return super.getParam(key);
  }

  @Override
  public void setParam(String key, INDArray values) {
    standIns.install();
    super.setParam(key, values);
  }

  @Override
  public Map<String, INDArray> paramTable(boolean backpropOnly) {
    standIns.install();
    return super.paramTable(backpropOnly);
  }

  @Override
  public double calcRegularizationScore(boolean backpropOnly) {
    standIns.install();
    return super.calcRegularizationScore(backpropOnly);
  }

  @Override
  public void applyConstraints(int iteration, int epoch) {
    standIns.install();
    super.applyConstraints(iteration, epoch);
  }

  @Override
  protected INDArray activationFromPrevLayer(
      int layer, INDArray features, boolean train, LayerWorkspaceMgr workspaces) {
    standIns.install();
    return super.activationFromPrevLayer(layer, features, train, workspaces);
  }

  @Override
  protected synchronized List<INDArray> ffToLayerActivationsDetached(
      boolean train,
      FwdPassType type,
      boolean storesState,
      int layer,
      INDArray features,
      INDArray mask,
      INDArray labelsMask,
      boolean clearsInputs) {
    standIns.install();
    return super.ffToLayerActivationsDetached(
        train, type, storesState, layer, features, mask, labelsMask, clearsInputs);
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
    // TransferLearningHelper has by now frozen layers in the array that getLayers gave it.
    System.arraycopy(exposed, 0, layers, 0, exposed.length);
    throw ShardedModel.refusal("setLayers");
  }

  @Override
  public MultiLayerNetwork convertDataType(DataType type) {
    throw ShardedModel.refusal("convertDataType");
  }

  @Override
  public String memoryInfo(int batch, InputType input) {
    throw ShardedModel.refusal("memoryInfo");
  }

  @Override
  public Pair<Gradient, INDArray> backpropGradient(INDArray epsilon, LayerWorkspaceMgr workspaces) {
    throw ShardedModel.refusal("backpropGradient");
  }

  @Override
  public void update(Gradient gradient) {
    throw ShardedModel.refusal("update");
  }

  @Override
  public void setBackpropGradientsViewArray(INDArray gradients) {
    throw ShardedModel.refusal("setBackpropGradientsViewArray");
  }
}
