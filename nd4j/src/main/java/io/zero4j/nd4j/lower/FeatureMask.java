package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;

/**
 * Which time steps of a sample are there.
 *
 * @param value [T], of zeros and ones
 * @param active false once a layer has made it DL4J's {@code MaskState.Passthrough}
 * @param imposed whether a wrapper has set it on the layer inside. DL4J's LSTMs heed no other
 */
record FeatureMask(Value value, boolean active, boolean imposed) {
  FeatureMask(Value value, boolean active) {
    this(value, active, false);
  }
}
