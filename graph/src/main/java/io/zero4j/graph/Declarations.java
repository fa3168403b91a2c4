package io.zero4j.graph;

import io.zero4j.graph.node.DropoutSite;
import io.zero4j.graph.node.LoraAdapter;
import io.zero4j.graph.op.Fp8Codes;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.UnaryOperator;

/** All that the {@link Layers} of one model have declared, each under a name of its own. */
final class Declarations {
  final long seed;
  final Map<Parameter, LoraAdapter> adapters = new HashMap<>();
  final Map<Parameter, Parameter> codes = new HashMap<>();

  /** The linear layers that a {@link Lora#on} passed over. */
  final List<String> notAdapted = new ArrayList<>();

  private final ParameterSource source;
  private final Map<String, Parameter> parameters = new LinkedHashMap<>();
  private final Map<String, Value> inputs = new LinkedHashMap<>();
  private final Set<String> blocks = new HashSet<>();
  private final Map<String, Fp8Codes.SharedScale> fp8Scales = new HashMap<>();
  private int dropoutSites;

  Declarations(long seed, ParameterSource source) {
    this.seed = seed;
    this.source = source;
  }

  Parameter parameter(Parameter fresh) {
    if (parameters.containsKey(fresh.name())) {
      throw twice(
          "parameters",
          fresh.name(),
          "give each layer a name of its own, or to tie weights pass one Parameter to both");
    }
    Parameter made = source.make(fresh);
    parameters.put(fresh.name(), made);
    return made;
  }

  /**
   * Declares a weight in 4 or 8 bits, and returns it as a shape alone. The source may have its
   * codes already.
   */
  Parameter quantized(Parameter fresh, UnaryOperator<Parameter> encode) {
    Parameter made = parameter(fresh);
    codes.put(fresh, made.isEncoded() ? made : encode.apply(made));
    parameters.put(fresh.name(), codes.get(fresh));
    return fresh;
  }

  /** Any of a block's layers may be stacked into one GEMM, which has one scale. */
  Fp8Codes.SharedScale fp8ScaleOf(String block) {
    return fp8Scales.computeIfAbsent(block, _ -> new Fp8Codes.SharedScale());
  }

  Value input(Value input) {
    if (inputs.putIfAbsent(input.name(), input) != null) {
      throw twice("inputs", input.name(), "give each a name of its own");
    }
    return input;
  }

  void block(String name) {
    if (name.isEmpty() || name.equals(Units.ROOT)) {
      throw new BadInputException(
          "a block cannot be named \"" + name + "\": use a name such as \"layers.0\"");
    }
    if (!blocks.add(name)) {
      throw twice(
          "blocks",
          name,
          "give each a name that is unique in the whole model, such as \"encoder.0\"");
    }
  }

  DropoutSite dropoutSite(String layer, double rate) {
    if (!(rate >= 0 && (float) rate < 1)) {
      throw new BadInputException(
          layer + " has the dropout rate " + rate + ": use 0 or more, and less than 1");
    }
    return new DropoutSite(dropoutSites++, (float) rate);
  }

  Collection<Value> inputs() {
    return inputs.values();
  }

  Collection<Parameter> parameters() {
    return parameters.values();
  }

  private static BadInputException twice(String what, String name, String cure) {
    return new BadInputException("two " + what + " are named " + name + ": " + cure);
  }
}
