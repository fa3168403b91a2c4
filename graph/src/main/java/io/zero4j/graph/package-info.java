/**
 * Models as graphs. A model states its forward mathematics once, from {@link
 * io.zero4j.graph.Layers}; backward, fusions, memory and leases are derived from that before the
 * first step.
 */
@NullMarked
package io.zero4j.graph;

import org.jspecify.annotations.NullMarked;
