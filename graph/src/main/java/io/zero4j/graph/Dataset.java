package io.zero4j.graph;

import java.util.List;
import java.util.function.LongFunction;

/**
 * Samples by index. Each rank reads only those that it computes on, on its own thread, so a sample
 * must depend on its index alone.
 */
public interface Dataset {
  /** The number of samples. */
  long size();

  /** The sample with an index from 0 to {@code size() - 1}. */
  Example get(long index);

  /** {@code size} samples, which {@code source} makes or reads. */
  static Dataset of(long size, LongFunction<Example> source) {
    return new Dataset() {
      @Override
      public long size() {
        return size;
      }

      @Override
      public Example get(long index) {
        return source.apply(index);
      }
    };
  }

  /** The samples of a list. */
  static Dataset of(List<Example> examples) {
    List<Example> copy = List.copyOf(examples);
    return of(copy.size(), index -> copy.get((int) index));
  }
}
