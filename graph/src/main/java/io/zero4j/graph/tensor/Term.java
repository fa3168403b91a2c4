package io.zero4j.graph.tensor;

import java.util.List;

/**
 * A formula of the numbers {@code a}, {@code b} and {@code c} and a constant {@code k}, as CUDA
 * text and in Java.
 */
record Term(String cuda, Body java) {
  static final Term CONSTANT = new Term("k", (_, _, _, k) -> k);
  static final Term SCALED = new Term("a * k", (a, _, _, k) -> a * k);

  @FunctionalInterface
  interface Body {
    float of(float a, float b, float c, float k);
  }

  boolean names(String operand) {
    return List.of(cuda.split("\\W")).contains(operand);
  }

  static float exp(float x) {
    return (float) Math.exp(x);
  }

  static float log(float x) {
    return (float) Math.log(x);
  }

  static float pow(float x, float y) {
    return (float) Math.pow(x, y);
  }
}
