package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;

/**
 * Which time steps of a sample are there.
 *
 * @param value [T], of zeros and ones
 * @param active false once a layer has made it DL4J's {@code MaskState.Passthrough}
 */
record FeatureMask(Value value, boolean active) {}
