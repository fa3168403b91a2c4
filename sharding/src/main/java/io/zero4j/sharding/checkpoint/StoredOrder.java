package io.zero4j.sharding.checkpoint;

import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.mesh.Strips;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;

/**
 * The order in which a checkpoint's pieces count a tensor's elements: those of each part in turn.
 * Only a matrix that was split by columns has several parts, since it would otherwise need a piece
 * for each row.
 */
record StoredOrder(List<Strips> parts) {
  static StoredOrder rowMajor(long elements) {
    return new StoredOrder(List.of(Strips.all(elements)));
  }

  /** That in which a parameter's parts are saved, unless it is row-major. */
  static Optional<StoredOrder> of(Parameter parameter) {
    List<Strips> parts = parameter.parts().stream().map(ParameterPart::strips).toList();
    return parts.getFirst().rows() > 1 ? Optional.of(new StoredOrder(parts)) : Optional.empty();
  }

  /** Visits a range of the tensor in runs, with their places in this order. */
  void forEachRun(long first, long count, Strips.RunVisitor visitor) {
    long before = 0;
    for (Strips part : parts) {
      long offset = before;
      long start = part.before(first);
      part.forEachRun(
          start,
          part.before(first + count) - start,
          (inPart, inTensor, length) -> visitor.visit(offset + inPart, inTensor, length));
      before += part.elements();
    }
  }

  /** Whether its parts, as read from a manifest, hold each element of a tensor once. */
  boolean covers(long elements) {
    if (parts.isEmpty()) {
      return false;
    }
    long width = parts.getFirst().rowElements();
    NavigableMap<Long, Long> ranges = new TreeMap<>();
    for (Strips part : parts) {
      List<Long> bounds = part.bounds();
      if (width < 1
          || part.rowElements() != width
          || part.rows() != elements / width
          || bounds.size() % 2 != 0
          || !bounds.equals(bounds.stream().sorted().toList())) {
        return false;
      }
      for (int i = 0; i < bounds.size(); i += 2) {
        if (ranges.put(bounds.get(i), bounds.get(i + 1)) != null) {
          return false;
        }
      }
    }
    long end = 0;
    for (Map.Entry<Long, Long> range : ranges.entrySet()) {
      end = range.getKey() == end && end >= 0 ? range.getValue() : -1;
    }
    return end == width && elements % width == 0;
  }
}
