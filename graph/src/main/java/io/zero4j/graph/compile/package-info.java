/**
 * Turns a graph into a fixed program over fixed memory. The nodes' rules run once on buffers that
 * have no memory, and what their ops declare gives every lifetime and lease. From then on the same
 * rules issue the ops on the planned buffers.
 */
@Internal
@NullMarked
package io.zero4j.graph.compile;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
