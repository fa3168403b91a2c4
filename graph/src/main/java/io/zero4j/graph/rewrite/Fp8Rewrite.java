package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Units;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Fp8Linear;
import io.zero4j.graph.node.Fp8Mlp;
import io.zero4j.graph.node.Fp8Weights;
import io.zero4j.graph.node.GatedLinearUnit;
import io.zero4j.graph.node.GroupedLinear;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.Norm;
import io.zero4j.graph.node.QuantizedLinear;
import io.zero4j.graph.node.Rematerializing;
import io.zero4j.graph.op.Fp8Codes;
import io.zero4j.graph.op.Fp8Tensor;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * Runs the blocks' linear layers in FP8, but not their adapters. A norm or a gated unit that feeds
 * only such a layer is fused into the cast of its input.
 */
public final class Fp8Rewrite {
  private final Units units;
  private final boolean cachesWeights;
  private final MemoryArena arena;

  private Fp8Rewrite(Units units, boolean cachesWeights, MemoryArena arena) {
    this.units = units;
    this.cachesWeights = cachesWeights;
    this.arena = arena;
  }

  /**
   * Rewrites a graph, and reserves the memory that lasts between its passes.
   *
   * @throws BadInputException if no layer can run in FP8, or one of the blocks' cannot
   */
  public static Dag apply(Dag graph, Units units, boolean cachesWeights, MemoryArena arena) {
    if (graph.values().stream().allMatch(value -> layerOf(value).isEmpty())) {
      throw new BadInputException(
          "fp8.enabled acts on the linear layers in blocks, and the model has none: describe its layers under block(), or switch FP8 off");
    }
    if (graph.values().stream().anyMatch(value -> value.node() instanceof GroupedLinear)) {
      throw new BadInputException("the model's experts cannot run in FP8: switch fp8.enabled off");
    }
    Fp8Rewrite rewrite = new Fp8Rewrite(units, cachesWeights, arena);
    return Rewriter.rewrite(graph, List.of(rewrite::convert, rewrite::fuseMlp));
  }

  /** The parameters that the rewritten graph would only ever use rounded to FP8. */
  public static Set<Parameter> roundedWeights(Dag graph) {
    Set<Parameter> rounded = new HashSet<>();
    Set<Parameter> exact = new HashSet<>();
    for (Value value : graph.values()) {
      List<Parameter> weights = layerOf(value).map(Linear::weights).orElse(List.of());
      value
          .node()
          .parameters()
          .forEach(each -> (weights.contains(each) ? rounded : exact).add(each));
    }
    rounded.removeAll(exact);
    return rounded;
  }

  private static Optional<Linear> layerOf(Value value) {
    if (value.block().isEmpty() || value.name().endsWith("." + LoraRewrite.DOWN)) {
      return Optional.empty();
    }
    return switch (value.node()) {
      case Linear linear -> Optional.of(linear);
      case QuantizedLinear quantized -> Optional.of(quantized.base());
      default -> Optional.empty();
    };
  }

  private Value convert(Value value, Rewriter rewriter) {
    Linear base = layerOf(value).orElse(null);
    if (base == null) {
      return value;
    }
    List<Value> inputs = new ArrayList<>(value.inputs());
    Value input = inputs.getFirst();
    Optional<Norm> norm =
        rewriter.absorbable(input, Norm.class).filter(_ -> liesBeside(input, value));
    norm.ifPresent(_ -> inputs.set(0, input.inputs().getFirst()));
    Fp8Linear layer =
        new Fp8Linear(
            base,
            weightsOf(value, base),
            norm.orElse(null),
            !(input.node() instanceof Rematerializing),
            reserve(DataType.FP32, 2));
    return value.with(layer, inputs);
  }

  private Fp8Weights weightsOf(Value value, Linear base) {
    for (Parameter weight : base.weights()) {
      if (base.isPadded()
          || weight.shape().stream().anyMatch(size -> size % Fp8Tensor.GRAIN != 0)) {
        throw new BadInputException(
            "%s cannot run in FP8, which needs sizes that are multiples of %d and no padding: switch fp8.enabled off%s"
                .formatted(
                    weight,
                    Fp8Tensor.GRAIN,
                    weight.parts().size() > 1
                        ? ", or lower tensor_parallel.autotp_size, of which this is one part"
                        : ""));
      }
    }
    if (value.node() instanceof QuantizedLinear(_, List<Parameter> codes)) {
      if (codes.getFirst().initializer() instanceof Fp8Codes stored) {
        return new Fp8Weights.Stored(codes, stored.scale());
      }
      throw new BadInputException(
          value.name()
              + " is kept in 4 bits, and cannot run in FP8: keep one of nf4 and fp8.enabled");
    }
    Buffer guess = reserve(DataType.FP32, 1);
    if (!cachesWeights) {
      return new Fp8Weights.CastAtUse(base.weights(), guess);
    }
    long rows = base.weights().stream().mapToLong(weight -> weight.shape().getFirst()).sum();
    int width = Math.toIntExact(base.weights().getFirst().shape().getLast());
    Fp8Tensor copies =
        new Fp8Tensor(Fp8Format.E4M3, rows, width, reserve(DataType.FP32, 1))
            .withRows(count -> reserve(DataType.UINT8, count))
            .withColumns(count -> reserve(DataType.UINT8, count));
    return new Fp8Weights.Cached(base.weights(), copies, guess);
  }

  private Value fuseMlp(Value value, Rewriter rewriter) {
    if (!(value.node() instanceof Fp8Linear down) || down.norm() != null) {
      return value;
    }
    Value hidden = value.inputs().getFirst();
    Optional<GatedLinearUnit> unit = rewriter.absorbable(hidden, GatedLinearUnit.class);
    if (unit.isEmpty()) {
      return value;
    }
    Value wide = hidden.inputs().getFirst();
    Optional<Fp8Linear> up =
        rewriter
            .absorbable(wide, Fp8Linear.class)
            .filter(layer -> layer.base().biases().isEmpty() && wide.inputs().size() == 1)
            .filter(layer -> !layer.base().weights().contains(down.base().weights().getFirst()))
            .filter(_ -> liesBeside(wide, value));
    if (up.isEmpty()) {
      return value;
    }
    List<Value> inputs = new ArrayList<>(value.inputs());
    inputs.set(0, wide.inputs().getFirst());
    boolean addsInput = inputs.size() > 1 && inputs.getFirst().equals(inputs.getLast());
    return wide.fusing(
        List.of(value),
        new Fp8Mlp(up.get(), unit.get(), down, addsInput),
        addsInput ? inputs.subList(0, 1) : inputs);
  }

  /** Whether one node could do the work of both, under one lease. */
  private boolean liesBeside(Value first, Value second) {
    return first.block().equals(second.block())
        && units
            .unitOf(first.node().parameters().getFirst())
            .equals(units.unitOf(second.node().parameters().getFirst()));
  }

  private Buffer reserve(DataType type, long elements) {
    return arena.reserve(Category.BUFFERS, type, elements);
  }
}
