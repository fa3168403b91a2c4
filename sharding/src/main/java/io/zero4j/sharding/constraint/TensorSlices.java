package io.zero4j.sharding.constraint;

import io.zero4j.runtime.op.Kernel;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * A row-major tensor as slices along some of its axes, which the other axes number.
 *
 * @param summed for each axis, whether a slice runs along it
 */
record TensorSlices(List<Long> shape, List<Boolean> summed) {
  long count() {
    long count = 1;
    for (int axis = 0; axis < shape.size(); axis++) {
      count *= summed.get(axis) ? 1 : shape.get(axis);
    }
    return count;
  }

  /** The slice that an element lies in. */
  int of(long element) {
    long slice = 0;
    long stride = 1;
    long rest = element;
    for (int axis = shape.size() - 1; axis >= 0; axis--) {
      long size = shape.get(axis);
      if (!summed.get(axis)) {
        slice += rest % size * stride;
        stride *= size;
      }
      rest /= size;
    }
    return (int) slice;
  }

  /** A kernel that knows the shape, with the summed axes' sizes negative, and so divides fast. */
  Kernel kernel(String entry) {
    String sizes =
        IntStream.range(0, shape.size())
            .mapToObj(axis -> (summed.get(axis) ? "-" : "") + shape.get(axis) + ",")
            .collect(Collectors.joining("", "", "1"));
    return Kernel.of(TensorSlices.class, "constraints.cu", entry).with("SIZES", sizes);
  }
}
