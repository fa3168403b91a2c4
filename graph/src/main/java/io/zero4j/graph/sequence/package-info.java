/** The nodes and ops of layers over time. A sequence is [steps, width], and its mask [steps]. */
@Internal
@NullMarked
package io.zero4j.graph.sequence;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
