package io.zero4j.graph.mesh;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.sharding.mesh.MeshAxis;
import java.util.List;

/** Gives each rank of a group the tokens of all, in the order of the ranks. */
record GatherTokens(MeshAxis axis) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst().withSize(0, inputs.getFirst().sizes().getFirst() * axis.size());
  }

  @Override
  public void forward(ForwardContext context) {
    SampleCollectives.allGather(context, axis, context.input(0), context.output());
  }

  @Override
  public void backward(BackwardContext context) {
    SampleCollectives.reduceScatter(
        context, axis, context.outputGradient(), context.inputGradient(0));
  }
}
