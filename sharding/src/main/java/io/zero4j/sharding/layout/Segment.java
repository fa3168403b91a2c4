package io.zero4j.sharding.layout;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;

/**
 * Parameters laid out flat, and padded so that they cut into equal shards. Every shard, and every
 * parameter that is not packed, starts on a multiple of 128 bytes. Padding is zero.
 *
 * @param entries in the order of their offsets
 */
public record Segment(List<Entry> entries, long elements, int shards) {
  /** 128 bytes of the narrowest type. */
  public static final int ALIGNMENT_ELEMENTS = 64;

  /** A parameter and the element at which it starts. */
  public record Entry(Parameter parameter, long offset) {
    /** The parameter within a buffer that holds the whole segment. */
    public Buffer in(Buffer whole) {
      return whole.slice(offset, parameter.paddedElements());
    }

    public long end() {
      return offset + parameter.paddedElements();
    }
  }

  /** Elements of one shard, counted from its start, that the optimizer treats alike. */
  public record Range(ParameterGroup group, long first, long count) {}

  /** The part of a parameter that one shard holds: {@code count} elements, which may be none. */
  public record Piece(long inParameter, long inShard, long count) {}

  /**
   * Lays parameters out in order if any is packed, and otherwise with each group together.
   *
   * @param grain a power of two that a shard's length is a multiple of
   */
  static Segment of(List<Parameter> parameters, int shards, int grain) {
    List<Entry> entries = new ArrayList<>();
    long end = 0;
    for (Parameter parameter :
        parameters.stream().anyMatch(Parameter::isPacked) ? parameters : byGroup(parameters)) {
      entries.add(
          new Entry(
              parameter, parameter.isPacked() ? end : Sizes.roundUp(end, ALIGNMENT_ELEMENTS)));
      end = entries.getLast().end();
    }
    return new Segment(
        List.copyOf(entries),
        Sizes.roundUp(Math.max(1, end), (long) Math.max(ALIGNMENT_ELEMENTS, grain) * shards),
        shards);
  }

  /** In this order a shard is updated in few launches. */
  private static List<Parameter> byGroup(List<Parameter> parameters) {
    Map<Optional<ParameterGroup>, List<Parameter>> groups =
        parameters.stream()
            .collect(
                Collectors.groupingBy(Parameter::group, LinkedHashMap::new, Collectors.toList()));
    return groups.values().stream().flatMap(List::stream).toList();
  }

  public boolean isFrozen() {
    return entries.getFirst().parameter().isFrozen();
  }

  public long shardElements() {
    return elements / shards;
  }

  /** One shard within a buffer that holds the whole segment. */
  public Buffer shard(Buffer whole, int shard) {
    return whole.slice(shard * shardElements(), shardElements());
  }

  public Piece piece(Entry entry, int shard) {
    long start = shard * shardElements();
    long first = Math.max(entry.offset(), start);
    long end = Math.min(entry.offset() + entry.parameter().elements(), start + shardElements());
    return end > first
        ? new Piece(first - entry.offset(), first - start, end - first)
        : new Piece(0, 0, 0);
  }

  /** The trainable parts of one shard. Each takes in the padding up to the next aligned element. */
  public List<Range> ranges(int shard) {
    long start = shard * shardElements();
    List<Range> ranges = new ArrayList<>();
    for (int index = 0; index < entries.size(); index++) {
      Entry entry = entries.get(index);
      long next =
          index + 1 < entries.size()
              ? entries.get(index + 1).offset()
              : Sizes.roundUp(entry.end(), ALIGNMENT_ELEMENTS);
      long first = Math.max(entry.offset() - start, 0);
      long end = Math.min(next - start, shardElements());
      ParameterGroup group = entry.parameter().group().orElse(null);
      if (group != null && first < end) {
        if (!ranges.isEmpty() && ranges.getLast().group().equals(group)) {
          first = ranges.removeLast().first();
        }
        ranges.add(new Range(group, first, end - first));
      }
    }
    return ranges;
  }
}
