package io.zero4j.models;

import io.zero4j.graph.Lora;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.function.UnaryOperator;

/**
 * What a job decides about a model, beside its {@code config.json}.
 *
 * @param seed of fresh weights
 * @param dropout replaces every dropout rate of the config
 * @param frozen the parameters that are not trained
 * @param undecayed the parameters that have no weight decay
 * @param lora adapters to train, over a base that is then frozen
 * @param storage says of adapters how that base is kept
 */
public record ModelOptions(
    long seed,
    OptionalDouble dropout,
    NamePatterns frozen,
    NamePatterns undecayed,
    Optional<Lora> lora,
    UnaryOperator<Lora> storage) {
  /** Without adapters. */
  public ModelOptions(
      long seed, OptionalDouble dropout, NamePatterns frozen, NamePatterns undecayed) {
    this(seed, dropout, frozen, undecayed, Optional.empty(), UnaryOperator.identity());
  }

  /** The model as its config has it, with everything trained alike. */
  public static ModelOptions of(long seed) {
    return new ModelOptions(seed, OptionalDouble.empty(), NamePatterns.NONE, NamePatterns.NONE);
  }

  /** These, with adapters. */
  public ModelOptions with(Lora adapters) {
    return new ModelOptions(
        seed, dropout, frozen, undecayed, Optional.of(storage.apply(adapters)), storage);
  }

  /** These, for a base that is kept under any adapters as, say, {@link Lora#overNf4} says. */
  public ModelOptions storing(UnaryOperator<Lora> base) {
    return new ModelOptions(seed, dropout, frozen, undecayed, lora.map(base), base);
  }

  Parameter treat(Parameter parameter) {
    if (parameter.isFrozen() || frozen.match(parameter.name())) {
      return parameter.frozen();
    }
    return undecayed.match(parameter.name())
        ? parameter.inGroup(ParameterGroup.DEFAULT.withWeightDecay(0))
        : parameter;
  }
}
