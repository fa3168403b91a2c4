package io.zero4j.graph.rewrite;

/**
 * What a training pass does to keep fewer activations. The counts are of the first blocks, and
 * never reach the last, whose activations backward needs at once.
 *
 * @param blocks how many keep only their input, and run again in backward
 * @param mlps how many run only their MLP again, which frees the most memory for the time
 * @param tileTokens the most tokens of a sample that an MLP takes at a time; 0 for all
 * @param offloadsInputs whether the inputs of recomputed blocks wait in the host's memory
 */
public record ActivationPolicy(int blocks, int mlps, int tileTokens, boolean offloadsInputs) {
  /** Every block is recomputed, or none. */
  public static ActivationPolicy recomputing(boolean all) {
    return new ActivationPolicy(all ? Integer.MAX_VALUE : 0, 0, 0, false);
  }
}
