package io.zero4j.graph.rewrite;

import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.DropoutSite;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.LoraUp;
import io.zero4j.graph.node.RandomDropout;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Adds to each linear layer its adapters' {@code scale * B A x}. The adapters of stacked layers
 * become one GEMM down and one up, and the base GEMM adds their output as it would a residual.
 */
final class LoraRewrite implements Rewriter.Rule {
  /** What the name of the GEMM down ends with. */
  static final String DOWN = "lora_A";

  @Override
  public Value apply(Value value, Rewriter graph) {
    if (!(value.node() instanceof Linear base)) {
      return value;
    }
    Map<List<Object>, List<LoraUp.Part>> alike = new LinkedHashMap<>();
    int firstOutput = 0;
    for (Parameter weight : base.weights()) {
      int first = firstOutput;
      value
          .adapterOf(weight)
          .ifPresent(
              adapter ->
                  alike
                      .computeIfAbsent(
                          List.of(adapter.rank(), adapter.scale(), adapter.dropout().rate()),
                          _ -> new ArrayList<>())
                      .add(new LoraUp.Part(adapter, first)));
      firstOutput += Math.toIntExact(weight.shape().getFirst());
    }
    if (alike.isEmpty()) {
      return value;
    }
    Value input = value.inputs().getFirst();
    List<Value> addend = value.inputs().subList(1, value.inputs().size());
    for (List<LoraUp.Part> parts : alike.values()) {
      DropoutSite dropout = parts.getFirst().adapter().dropout();
      Value dropped =
          dropout.rate() == 0
              ? input
              : value.part("lora_dropout", new RandomDropout(dropout), List.of(input));
      Node down =
          new Linear(parts.stream().map(part -> part.adapter().down()).toList(), List.of(), false);
      addend =
          List.of(
              value.part(
                  "lora_B",
                  new LoraUp(parts, value.shape().width()),
                  before(value.part(DOWN, down, List.of(dropped)), addend)));
    }
    return value.with(base, before(input, addend));
  }

  private static List<Value> before(Value first, List<Value> rest) {
    return Stream.concat(Stream.of(first), rest.stream()).toList();
  }
}
