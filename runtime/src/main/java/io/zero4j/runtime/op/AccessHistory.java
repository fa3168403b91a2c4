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
    for (Span span : spans(buffer).values()) {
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
    op.declare(
        (buffer, mode) -> {
          NavigableMap<Long, Span> spans = spans(buffer);
          if (mode == Accesses.Mode.READ) {
            spans.replaceAll((_, span) -> span.readBy(use));
          } else if (!spans.isEmpty()) {
            spans.clear();
            spans.put(buffer.offsetBytes(), new Span(use, List.of()));
          }
        });
  }

  /** The spans that cover exactly the buffer, cutting those that straddle its ends. */
  private NavigableMap<Long, Span> spans(Buffer buffer) {
    NavigableMap<Long, Span> all = regions.computeIfAbsent(buffer.region(), _ -> new TreeMap<>());
    long start = buffer.offsetBytes();
    long end = start + buffer.bytes();
    cut(all, start);
    cut(all, end);
    return all.subMap(start, true, end, false);
  }

  private static void cut(NavigableMap<Long, Span> spans, long at) {
    Map.Entry<Long, Span> around = spans.floorEntry(at);
    spans.putIfAbsent(at, around == null ? Span.UNTOUCHED : around.getValue());
  }
}
