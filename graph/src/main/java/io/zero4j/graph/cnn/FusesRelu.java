package io.zero4j.graph.cnn;

import io.zero4j.graph.Node;

/** A node that can apply a leaky ReLU on its way. */
public interface FusesRelu extends Node {
  /** The leak of a node that applies none. */
  float LINEAR = 1;

  /** The slope below zero, which is not negative. */
  float leak();

  FusesRelu withLeak(float slope);
}
