package io.zero4j.graph;

import io.zero4j.graph.node.LoraAdapter;
import io.zero4j.graph.op.Nf4;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import java.util.OptionalDouble;
import org.jspecify.annotations.Nullable;

/**
 * Where a {@link Layers} stands in its model, and how it makes parameters.
 *
 * @param prefix empty, or ends with a dot
 * @param block empty outside blocks
 * @param deviation of fresh weights; empty for one over the root of their width
 */
record LayerScope(
    Declarations declared,
    String prefix,
    String block,
    OptionalDouble deviation,
    ParameterGroup group,
    boolean frozen,
    @Nullable Lora lora) {
  LayerScope at(String otherPrefix, String otherBlock) {
    return new LayerScope(declared, otherPrefix, otherBlock, deviation, group, frozen, lora);
  }

  LayerScope withDeviation(double other) {
    return new LayerScope(declared, prefix, block, OptionalDouble.of(other), group, frozen, lora);
  }

  LayerScope inGroup(ParameterGroup other) {
    return new LayerScope(declared, prefix, block, deviation, other, frozen, lora);
  }

  LayerScope freezing() {
    return new LayerScope(declared, prefix, block, deviation, group, true, lora);
  }

  /** LoRA itself says what is frozen, so its adapters are trained even on frozen layers. */
  LayerScope adapting(Lora other) {
    return new LayerScope(declared, prefix, block, deviation, group, false, other);
  }

  String path(String name) {
    return prefix + name;
  }

  /** Under LoRA, all is frozen but the layers that it trains whole. */
  Parameter declare(Parameter fresh) {
    String layer = fresh.name().replaceFirst("\\.(weight|bias)$", "");
    return declared.parameter(
        lora == null || lora.trained.test(layer) ? treated(fresh) : fresh.frozen());
  }

  private Parameter treated(Parameter fresh) {
    return frozen ? fresh.frozen() : fresh.inGroup(group);
  }

  /** A weight that is not declared yet. */
  Parameter freshMatrix(String layer, int rows, int width) {
    if (rows < 1 || width < 1) {
      throw new BadInputException(
          path(layer)
              + " cannot have "
              + rows
              + " x "
              + width
              + " weights: use sizes of 1 or more");
    }
    String name = path(layer) + ".weight";
    return Parameter.of(
        name,
        Initializer.normal((float) deviation.orElse(1 / Math.sqrt(width)), declared.seed, name),
        rows,
        width);
  }

  /** Declares a linear layer's weight, and its adapter if it has one. */
  Parameter linearWeight(String layer, int inputs, int outputs, boolean transposed) {
    Parameter fresh =
        transposed ? freshMatrix(layer, inputs, outputs) : freshMatrix(layer, outputs, inputs);
    if (lora == null || lora.trained.test(path(layer))) {
      return declare(fresh);
    }
    Parameter weight =
        switch (lora.base) {
          case EXACT -> declare(fresh);
          case NF4 -> declared.quantized(fresh.frozen(), Nf4::encode);
          case FP8 ->
              block.isEmpty()
                  ? declare(fresh)
                  : declared.quantized(fresh.frozen(), declared.fp8ScaleOf(block)::encode);
        };
    if (lora.adapted.test(path(layer))) {
      String down = path(layer) + ".lora_A.weight";
      Initializer kaiming = uniform(CounterRng.key(declared.seed, down), 1 / Math.sqrt(inputs));
      declared.adapters.put(
          weight,
          new LoraAdapter(
              declared.parameter(treated(Parameter.of(down, kaiming, lora.rank, inputs))),
              declared.parameter(
                  treated(
                      Parameter.of(
                          path(layer) + ".lora_B.weight",
                          Initializer.constant(0),
                          outputs,
                          lora.rank))),
              (float) lora.scale(),
              declared.dropoutSite(path(layer) + ".lora_dropout", lora.dropout)));
    } else {
      declared.notAdapted.add(path(layer));
    }
    return weight;
  }

  private static Initializer uniform(long key, double bound) {
    return (first, values) -> {
      for (int i = 0; i < values.length; i++) {
        values[i] =
            (float) (bound * Math.scalb((double) CounterRng.bits(key, first + i), 1 - Long.SIZE));
      }
    };
  }
}
