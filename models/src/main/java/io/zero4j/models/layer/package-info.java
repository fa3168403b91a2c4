/**
 * The layers that models are built from. Each owns its parameters and issues ops through a {@code
 * Scope}; the caller owns the activations.
 */
@Internal
@NullMarked
package io.zero4j.models.layer;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
