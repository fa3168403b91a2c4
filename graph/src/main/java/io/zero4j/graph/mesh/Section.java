package io.zero4j.graph.mesh;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Neighbouring features that are cut into equal chunks, such as a layer's queries or its gates.
 *
 * @param chunks which chunk each part of a divided parameter gets; rank r has part r modulo their
 *     number
 */
record Section(int features, List<Integer> chunks) {
  /** With the chunks in the order of the ranks. */
  static Section even(int features, int parts) {
    return new Section(features, IntStream.range(0, parts).boxed().toList());
  }

  /**
   * Where there are fewer key heads than ranks, rank r gets key head r modulo their number, so that
   * the ranks which share one are evenly spaced. Its queries are among those that use that head.
   */
  static Section ofQueries(int features, int keyHeads, int ranks) {
    int keys = Math.min(keyHeads, ranks);
    return new Section(
        features,
        IntStream.range(0, ranks)
            .mapToObj(rank -> rank % keys * (ranks / keys) + rank / keys)
            .toList());
  }

  /** A rank's share. */
  int own() {
    return features / chunks.size();
  }

  static int own(List<Section> sections) {
    return sections.stream().mapToInt(section -> section.own()).sum();
  }

  /** The sections that make up {@code count} features from {@code first} on. */
  static List<Section> within(List<Section> sections, long first, long count) {
    List<Section> found = new ArrayList<>();
    long at = 0;
    for (Section section : sections) {
      if (at >= first && at < first + count) {
        found.add(section);
      }
      at += section.features;
    }
    return found;
  }
}
