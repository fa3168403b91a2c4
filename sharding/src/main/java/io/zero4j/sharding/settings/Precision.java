package io.zero4j.sharding.settings;

import io.zero4j.runtime.DataType;

/**
 * The types of training. Masters and moments are always fp32.
 *
 * @param compute of weights, activations and a micro-batch's gradients
 * @param accumulation in which micro-batches' gradients are summed
 * @param wire in which gradients are reduced among ranks
 */
public record Precision(
    DataType compute, DataType accumulation, DataType wire, LossScaling lossScaling) {
  public static final Precision FP32 =
      new Precision(DataType.FP32, DataType.FP32, DataType.FP32, LossScaling.NONE);
}
