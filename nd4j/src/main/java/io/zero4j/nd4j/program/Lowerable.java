package io.zero4j.nd4j.program;

import io.zero4j.runtime.BadInputException;

/** A model that can describe itself as a graph, over its engine's parameters. */
public interface Lowerable {
  /**
   * What a graph is wanted for.
   *
   * @param rows with those that only fill the pass up
   */
  record Request(BatchShape shape, int rows, Purpose purpose, PassResources resources) {}

  /**
   * Describes a pass.
   *
   * @throws BadInputException if the batch does not fit the model, or its lowering
   */
  LoweredGraph lower(Request request);
}
