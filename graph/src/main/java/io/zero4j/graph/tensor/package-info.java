/**
 * General operations on tensors, with broadcasting and reductions over any axes, for graphs that
 * are not made of our layers. They do in several passes what a layer's own kernel does in one.
 */
@Internal
@NullMarked
package io.zero4j.graph.tensor;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
