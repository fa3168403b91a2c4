package io.zero4j.graph.node;

/**
 * One use of dropout in a model.
 *
 * @param number with the seed and a sample's place in the run, it decides the mask
 */
public record DropoutSite(int number, float rate) {}
