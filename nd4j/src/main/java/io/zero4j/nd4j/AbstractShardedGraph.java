package io.zero4j.nd4j;

import io.zero4j.nd4j.dl4j.ShardedModel;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.standin.StandIns;
import java.util.Arrays;
import java.util.Map;
import org.deeplearning4j.nn.api.FwdPassType;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.graph.vertex.GraphVertex;
import org.deeplearning4j.nn.graph.vertex.impl.LayerVertex;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;

/** To a {@link ShardedGraph} what {@link AbstractShardedNetwork} is to a network. */
public abstract sealed class AbstractShardedGraph extends ComputationGraph permits ShardedGraph {
  private static final long serialVersionUID = 1;

  final transient StandIns standIns = new StandIns(this::exchangeLayers);

  /** The layers as they were when a caller could first exchange one. */
  private transient Layer[] exposed = new Layer[0];

  AbstractShardedGraph(ComputationGraphConfiguration conf) {
    super(conf);
  }

  final void backpropagate() {
    super.computeGradientAndScore();
  }

  private void exchangeLayers() {
    for (int index = 0; index < vertices.length; index++) {
      if (vertices[index] instanceof LayerVertex vertex) {
        vertex.setLayer(standIns.of(Layer.class, vertex.getLayer()));
      } else {
        vertices[index] = standIns.of(GraphVertex.class, vertices[index]);
        verticesMap.put(vertices[index].getVertexName(), vertices[index]);
      }
    }
    Arrays.setAll(layers, this::getLayer);
    exposed = layers.clone();
  }

  /**
   * Refuses a graph whose layers were exchanged after wrapping, where no call could refuse that.
   */
  @SuppressWarnings("ReferenceEquality")
  final void requireSameLayers() {
    for (int index = 0; index < exposed.length; index++) {
      if (layers[index] != exposed[index]) {
        throw Supported.refusal(
            "freezing or replacing a layer (as TransferLearningHelper does)",
            "do that on the result of consolidate(), and wrap it again");
      }
    }
  }

  @Override
  public Layer getLayer(int index) {
    return standIns.of(Layer.class, super.getLayer(index));
  }

  @Override
  public Layer getLayer(String name) {
    return standIns.of(Layer.class, super.getLayer(name));
  }

  @Override
  public Layer[] getLayers() {
    standIns.install();
    return super.getLayers();
  }

  @Override
  public GraphVertex[] getVertices() {
    standIns.install();
    return super.getVertices();
  }

  @Override
  public GraphVertex getVertex(String name) {
    standIns.install();
    return super.getVertex(name);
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
  protected synchronized Map<String, INDArray> ffToLayerActivationsDetached(
      boolean train,
      FwdPassType type,
      boolean storesState,
      int vertex,
      int[] excluded,
      INDArray[] features,
      INDArray[] masks,
      INDArray[] labelMasks,
      boolean clearsInputs) {
    standIns.install();
    return super.ffToLayerActivationsDetached(
        train, type, storesState, vertex, excluded, features, masks, labelMasks, clearsInputs);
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
  public ComputationGraph convertDataType(DataType type) {
    throw ShardedModel.refusal("convertDataType");
  }

  @Override
  public String memoryInfo(int batch, InputType... inputs) {
    throw ShardedModel.refusal("memoryInfo");
  }

  @Override
  public void pretrainLayer(String layer, MultiDataSetIterator batches) {
    throw ShardedModel.refusal("pretrain");
  }

  @Override
  public Gradient backpropGradient(INDArray... epsilons) {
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
