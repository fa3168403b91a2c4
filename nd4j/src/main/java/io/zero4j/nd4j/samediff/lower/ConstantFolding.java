package io.zero4j.nd4j.samediff.lower;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseOp;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.api.ops.OpContext;
import org.nd4j.linalg.api.ops.impl.shape.SizeAt;
import org.nd4j.linalg.api.shape.LongShapeDescriptor;
import org.nd4j.linalg.factory.Nd4j;

/** Has ND4J compute what follows from constants and shapes alone, such as a causal mask. */
final class ConstantFolding {
  private final Dataflow flow;
  private final Function<String, List<Integer>> shapes;
  private final Map<String, INDArray> known = new HashMap<>();

  ConstantFolding(Dataflow flow, Function<String, List<Integer>> shapes) {
    this.flow = flow;
    this.shapes = shapes;
  }

  INDArray of(String variable) {
    if (!known.containsKey(variable)) {
      flow.makerOf(variable)
          .ifPresentOrElse(this::run, () -> known.put(variable, flow.variable(variable).getArr()));
    }
    return Objects.requireNonNull(known.get(variable));
  }

  private void run(SameDiffOp op) {
    List<String> outputs = op.getOutputsOfOp();
    if (Dataflow.OF_SHAPES.contains(op.getOp().opName())) {
      known.put(
          outputs.getFirst(), measure(op).castTo(flow.variable(outputs.getFirst()).dataType()));
      return;
    }
    INDArray[] inputs = Dataflow.inputsOf(op).stream().map(this::of).toArray(INDArray[]::new);
    OpContext context = Nd4j.getExecutioner().buildContext();
    try (context) {
      if (op.getOp() instanceof DynamicCustomOp custom) {
        context.setArgs(inputs, custom.iArgs(), custom.dArgs(), custom.tArgs(), custom.bArgs());
        allocate(outputs, custom.calculateOutputShape(context), context);
        Nd4j.exec(custom, context);
      } else {
        context.setInputArrays(inputs);
        allocate(outputs, op.getOp().calculateOutputShape(context), context);
        Nd4j.exec((BaseOp) op.getOp(), context);
      }
    } catch (Exception failure) {
      throw OpCall.refusal(op, "ND4J fails on its constants: " + failure.getMessage());
    }
  }

  private void allocate(
      List<String> outputs, List<LongShapeDescriptor> descriptors, OpContext context) {
    for (int i = 0; i < outputs.size(); i++) {
      INDArray array =
          Nd4j.create(flow.variable(outputs.get(i)).dataType(), descriptors.get(i).getShape());
      context.setOutputArray(i, array);
      known.put(outputs.get(i), array);
    }
  }

  private INDArray measure(SameDiffOp op) {
    String input = Dataflow.inputsOf(op).getFirst();
    long[] sizes =
        flow.isFixed(input)
            ? of(input).shape()
            : shapes.apply(input).stream().mapToLong(size -> size).toArray();
    return switch (op.getOp().opName()) {
      case "shape_of" -> Nd4j.createFromArray(sizes);
      case "rank" -> Nd4j.scalar(sizes.length);
      case "size_at" ->
          Nd4j.scalar(sizes[Math.floorMod(((SizeAt) op.getOp()).getIArgument(0), sizes.length)]);
      default -> Nd4j.scalar(Arrays.stream(sizes).reduce(1, Math::multiplyExact));
    };
  }
}
