package io.zero4j.sharding.settings;

import io.zero4j.runtime.DataType;

/**
 * How the optimizer's state is kept. Whatever is narrower than fp32 is rounded stochastically.
 *
 * @param masters fp32, or bf16: the weights themselves
 * @param moments fp32, bf16, or uint8 for {@link io.zero4j.sharding.optim.QuantizedMoment}
 * @param seed of the rounding
 * @param splitsMasters whether fp32 masters on the device are {@link
 *     io.zero4j.sharding.optim.SplitMasters}
 */
public record StateTypes(DataType masters, DataType moments, long seed, boolean splitsMasters) {
  public static final StateTypes FP32 = new StateTypes(DataType.FP32, DataType.FP32, 0);

  public StateTypes(DataType masters, DataType moments, long seed) {
    this(masters, moments, seed, false);
  }

  public boolean isRounded() {
    return masters != DataType.FP32 || moments != DataType.FP32;
  }
}
