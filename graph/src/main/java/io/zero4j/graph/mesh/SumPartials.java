package io.zero4j.graph.mesh;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.sharding.mesh.MeshAxis;
import java.util.List;

/** Gives every rank the sum of all partial results, where tokens are too few to divide. */
record SumPartials(MeshAxis axis) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer sum = context.copy(context.input(0));
    context.launch(
        new Collective(context.communicator(axis), "sum of tokens", Transfer.allReduce(sum)));
    context.setOutput(sum);
  }

  @Override
  public void backward(BackwardContext context) {
    throw new IllegalStateException("generation has no backward pass");
  }
}
