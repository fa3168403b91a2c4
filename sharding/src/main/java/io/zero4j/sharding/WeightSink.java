package io.zero4j.sharding;

/** Receives a parameter's values in pieces, in order, so that nobody needs room for all of them. */
@FunctionalInterface
public interface WeightSink {
  /** Takes the elements from index {@code first} on. The array is the receiver's to keep. */
  void accept(long first, float[] values);
}
