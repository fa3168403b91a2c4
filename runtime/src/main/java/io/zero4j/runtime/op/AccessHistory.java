package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.Region;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Remembers who last wrote and read each byte, to find the earlier ops that a new one conflicts
 * with.
 */
public final class AccessHistory {
  /**
   * An op, by its place in a stream.
   *
   * @param tick its number there, from 1
   */
  public record Use(int stream, long tick, String op) {}

  /** The bytes up to the next key share a last writer, and the last reader in each stream since. */
  private record Span(@Nullable Use writer, List<Use> readers) {
    static final Span UNTOUCHED = new Span(null, List.of());

    Span readBy(Use use) {
      List<Use> latest = new ArrayList<>(readers);
      latest.removeIf(reader -> reader.stream() == use.stream());
      latest.add(use);
      return new Span(writer, latest);
    }
  }

  private final Map<Region, NavigableMap<Long, Span>> regions = new HashMap<>();

  /** Reports the earlier uses that must end before {@code buffer} is read or written. */
  public void conflicts(Buffer buffer, boolean write, Consumer<Use> conflict) {
    if (buffer.bytes() == 0) {
      return;
    }
    NavigableMap<Long, Span> all = spansOf(buffer);
    long first = all.floorKey(buffer.offsetBytes());
    for (Span span : all.subMap(first, buffer.offsetBytes() + buffer.bytes()).values()) {
      if (span.writer() != null) {
        conflict.accept(span.writer());
      }
      if (write) {
        span.readers().forEach(conflict);
      }
    }
  }

  /** Reports the earlier uses that must end before {@code op} starts. */
  public void conflicts(Op op, Consumer<Use> conflict) {
    op.declare((buffer, mode) -> conflicts(buffer, mode != Accesses.Mode.READ, conflict));
  }

  /** Notes an op that has been ordered after its conflicts. */
  public void add(Op op, Use use) {
    op.declare((buffer, mode) -> add(buffer, mode != Accesses.Mode.READ, use));
  }

  private void add(Buffer buffer, boolean write, Use use) {
    long start = buffer.offsetBytes();
    long end = start + buffer.bytes();
    if (start == end) {
      return;
    }
    NavigableMap<Long, Span> all = spansOf(buffer);
    cut(all, end);
    if (write) {
      all.subMap(start, false, end, false).clear();
      all.put(start, new Span(use, List.of()));
    } else {
      cut(all, start);
      all.subMap(start, end).replaceAll((_, span) -> span.readBy(use));
    }
  }

  private NavigableMap<Long, Span> spansOf(Buffer buffer) {
    return regions.computeIfAbsent(buffer.region(), _ -> new TreeMap<>(Map.of(0L, Span.UNTOUCHED)));
  }

  private static void cut(NavigableMap<Long, Span> spans, long at) {
    Map.Entry<Long, Span> around = spans.floorEntry(at);
    if (around.getKey() != at) {
      spans.put(at, around.getValue());
    }
  }
}
