package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.Node;

/**
 * A node whose gradient rule writes its output again at almost no cost, into {@link
 * BackwardContext#rematerializedOutput}. The weight gradients that need that output wait for it.
 */
public interface Rematerializing extends Node {}
