/**
 * Rewrites that leave a graph's mathematics as it is. Each is unknown to models and to the others.
 */
@Internal
@NullMarked
package io.zero4j.graph.rewrite;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
