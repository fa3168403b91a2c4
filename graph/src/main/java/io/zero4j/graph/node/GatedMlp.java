package io.zero4j.graph.node;

import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.stream.Stream;

/**
 * Two linear layers with a gated unit between them, which rides in the GEMM before it: that of the
 * first layer in forward, and that of the second in backward.
 */
public sealed interface GatedMlp extends Node permits Bf16Mlp, Fp8Mlp {
  /** It has no bias. */
  Node up();

  GatedLinearUnit unit();

  Node down();

  @Override
  default Shape shape(List<Shape> inputs) {
    return down().shape(hidden(inputs));
  }

  private List<Shape> hidden(List<Shape> inputs) {
    return List.of(unit().shape(List.of(up().shape(inputs))));
  }

  @Override
  default List<Parameter> parameters() {
    return Stream.concat(up().parameters().stream(), down().parameters().stream()).toList();
  }

  @Override
  default long flops(List<Shape> inputs) {
    return up().flops(inputs) + down().flops(hidden(inputs));
  }
}
