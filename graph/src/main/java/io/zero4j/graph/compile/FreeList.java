package io.zero4j.graph.compile;

import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;

/** The free ranges of an endless memory. */
final class FreeList {
  /** From each start to its end. The last has none. */
  private final NavigableMap<Long, Long> ranges = new TreeMap<>();

  FreeList(long usedBytes) {
    ranges.put(usedBytes, Long.MAX_VALUE);
  }

  /** The lowest offset with this much room. */
  long firstFit(long bytes) {
    for (Map.Entry<Long, Long> range : ranges.entrySet()) {
      if (range.getValue() - range.getKey() >= bytes) {
        return range.getKey();
      }
    }
    throw new IllegalArgumentException("no memory holds " + bytes + " bytes");
  }

  long take(long bytes) {
    long start = firstFit(bytes);
    long end = Objects.requireNonNull(ranges.remove(start));
    if (start + bytes < end) {
      ranges.put(start + bytes, end);
    }
    return start;
  }

  void release(long start, long bytes) {
    Map.Entry<Long, Long> below = ranges.lowerEntry(start);
    long end = Objects.requireNonNullElse(ranges.remove(start + bytes), start + bytes);
    ranges.put(below != null && below.getValue() == start ? below.getKey() : start, end);
  }
}
