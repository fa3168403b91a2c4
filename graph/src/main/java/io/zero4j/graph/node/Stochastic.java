package io.zero4j.graph.node;

import io.zero4j.graph.Node;

/** A node with a dropout mask, whose keys travel to the device with each micro-batch. */
public interface Stochastic extends Node {
  DropoutSite site();
}
