/**
 * What ND4J's own kernels need to compute on an engine's weights: stand-ins that lease a layer for
 * each call, and buffers that refuse to be used outside a lease. Lowering uses none of it.
 */
@Internal
@NullMarked
package io.zero4j.nd4j.standin;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
