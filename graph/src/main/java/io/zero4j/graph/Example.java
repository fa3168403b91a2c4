package io.zero4j.graph;

import io.zero4j.runtime.Internal;
import java.util.HashMap;
import java.util.Map;

/**
 * One sample: the elements of each of a model's inputs, by name and in row-major order. It keeps
 * the arrays that it is given, and each method returns another example.
 */
public final class Example {
  private static final Example EMPTY = new Example(Map.of());

  private final Map<String, Object> inputs;

  private Example(Map<String, Object> inputs) {
    this.inputs = inputs;
  }

  /** An example with one {@link Layers#input}. */
  public static Example of(String input, float... numbers) {
    return EMPTY.with(input, numbers);
  }

  /** An example with one input of {@link Layers#ids} or {@link Layers#labels}. */
  public static Example of(String input, int... ids) {
    return EMPTY.with(input, ids);
  }

  /** Adds an {@link Layers#input}. */
  public Example with(String input, float... numbers) {
    return adding(input, numbers);
  }

  /** Adds an input of {@link Layers#ids} or {@link Layers#labels}. */
  public Example with(String input, int... ids) {
    return adding(input, ids);
  }

  private Example adding(String input, Object array) {
    Map<String, Object> more = new HashMap<>(inputs);
    more.put(input, array);
    return new Example(more);
  }

  /** A {@code float[]} or an {@code int[]} for each name. */
  @Internal
  public Map<String, Object> inputs() {
    return inputs;
  }
}
