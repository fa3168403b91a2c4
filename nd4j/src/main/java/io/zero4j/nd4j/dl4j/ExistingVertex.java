package io.zero4j.nd4j.dl4j;

import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.memory.MemoryReport;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * The configuration of a vertex that exists already. It claims no parameters, so that DL4J wires a
 * graph without allocating any.
 */
final class ExistingVertex extends GraphVertex {
  private static final long serialVersionUID = 1;

  private final GraphVertex original;
  private final org.deeplearning4j.nn.graph.vertex.GraphVertex made;

  ExistingVertex(GraphVertex original, Trainable made) {
    this.original = original;
    this.made = (org.deeplearning4j.nn.graph.vertex.GraphVertex) made;
  }

  @Override
  public long numParams(boolean backprop) {
    return 0;
  }

  @Override
  public org.deeplearning4j.nn.graph.vertex.GraphVertex instantiate(
      ComputationGraph graph,
      String name,
      int index,
      INDArray weights,
      boolean initialize,
      DataType type) {
    return made;
  }

  @Override
  public int minVertexInputs() {
    return original.minVertexInputs();
  }

  @Override
  public int maxVertexInputs() {
    return original.maxVertexInputs();
  }

  @Override
  public InputType getOutputType(int index, InputType... inputs) {
    return original.getOutputType(index, inputs);
  }

  @Override
  public MemoryReport getMemoryReport(InputType... inputs) {
    return original.getMemoryReport(inputs);
  }

  @Override
  public GraphVertex clone() {
    return original.clone();
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ExistingVertex that && original.equals(that.original);
  }

  @Override
  public int hashCode() {
    return original.hashCode();
  }
}
