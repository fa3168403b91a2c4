package io.zero4j.sharding.settings;

import io.zero4j.runtime.DataType;

/**
 * The types of training.
 *
 * @param compute of weights, activations and a micro-batch's gradients
 * @param accumulation in which micro-batches' gradients are summed
 * @param wire in which gradients are reduced among ranks
 * @param tiled whether a micro-batch adds to a gradient once for each of many tiles
 */
public record Precision(
    DataType compute,
    DataType accumulation,
    DataType wire,
    LossScaling lossScaling,
    StateTypes state,
    boolean tiled) {
  public static final Precision FP32 =
      new Precision(DataType.FP32, DataType.FP32, DataType.FP32, LossScaling.NONE);

  /** Without tiles. */
  public Precision(
      DataType compute,
      DataType accumulation,
      DataType wire,
      LossScaling lossScaling,
      StateTypes state) {
    this(compute, accumulation, wire, lossScaling, state, false);
  }

  /** With masters and moments in fp32. */
  public Precision(
      DataType compute, DataType accumulation, DataType wire, LossScaling lossScaling) {
    this(compute, accumulation, wire, lossScaling, StateTypes.FP32);
  }
}
