package io.zero4j.graph.compile;

import io.zero4j.graph.op.FinishSums;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.graph.op.SumColumns;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;

/**
 * The gradients of biases and gains. They are column sums, which kernels begin on their way, and
 * which one op finishes for a whole lease.
 */
final class VectorGradients {
  private record Request(BackwardFrame by, List<Parameter> vector, Supplier<PartialSums> sums) {}

  private final List<Request> requests = new ArrayList<>();
  private final Set<Parameter> requested = new HashSet<>();

  /** By identity, since equal buffers hold other values at other times; then by width. */
  private final IdentityHashMap<Buffer, Map<Integer, PartialSums>> known = new IdentityHashMap<>();

  void offer(Buffer matrix, PartialSums sums) {
    sumsOf(matrix).put(sums.width(), sums);
  }

  /** If a later kernel offers the same sums, the op that is launched here is dead code. */
  void fromColumns(BackwardFrame by, List<Parameter> vector, Buffer matrix) {
    if (vector.stream().allMatch(Parameter::isFrozen)) {
      return;
    }
    int width = Math.toIntExact(vector.stream().mapToLong(Parameter::elements).sum());
    Map<Integer, PartialSums> byWidth = sumsOf(matrix);
    if (!byWidth.containsKey(width)) {
      PartialSums sums =
          PartialSums.allocate(
              elements -> by.scratch(DataType.FP32, elements), matrix.elements() / width, width);
      by.launchAside(new SumColumns(matrix, sums));
      byWidth.put(width, sums);
    }
    fromSums(by, vector, () -> Objects.requireNonNull(byWidth.get(width)));
  }

  void fromSums(BackwardFrame by, List<Parameter> vector, Supplier<PartialSums> sums) {
    if (!Collections.disjoint(requested, vector)) {
      finish(); // One launch cannot add to a vector twice.
    }
    requested.addAll(vector);
    requests.add(new Request(by, vector, sums));
  }

  void finish() {
    List<FinishSums.Sum> together = new ArrayList<>();
    for (Request request : requests) {
      ParameterStack stack = new ParameterStack(request.by, request.vector);
      stack.gradient(
          gradient -> {
            FinishSums.Sum sum =
                new FinishSums.Sum(request.sums.get(), gradient.buffer(), gradient.add());
            if (stack.isContiguous()) {
              together.add(sum);
            } else {
              request.by.launch(new FinishSums(List.of(sum)));
            }
          });
    }
    if (!together.isEmpty()) {
      requests.getLast().by.launchAside(new FinishSums(together));
    }
    requests.clear();
    requested.clear();
    known.clear();
  }

  private Map<Integer, PartialSums> sumsOf(Buffer matrix) {
    return known.computeIfAbsent(matrix, _ -> new HashMap<>());
  }
}
