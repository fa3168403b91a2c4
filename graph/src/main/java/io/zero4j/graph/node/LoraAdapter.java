package io.zero4j.graph.node;

import io.zero4j.sharding.Parameter;

/**
 * A linear layer's low-rank adapter.
 *
 * @param down PEFT's {@code lora_A}: a row for each of the rank
 * @param up PEFT's {@code lora_B}: a row for each output
 */
public record LoraAdapter(Parameter down, Parameter up, float scale, DropoutSite dropout) {
  public int rank() {
    return Math.toIntExact(down.shape().getFirst());
  }

  public int outputs() {
    return Math.toIntExact(up.shape().getFirst());
  }

  /** The dropout is left out, since it changes nothing outside training. */
  @Override
  public String toString() {
    return scale + " * " + up + " * " + down;
  }
}
