package io.zero4j.engine.config;

import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** Finds the known key that an unknown one was meant to be. */
public final class Spelling {
  private static final Set<String> KNOWN = Keys.spellings();

  private Spelling() {}

  /** The nearest key of all. */
  static String nearest(String written) {
    return likely(written).orElseGet(() -> closest(written));
  }

  /** A key or section that is a slip of the pen away, or has the same name in another section. */
  static Optional<String> likely(String written) {
    String closest = closest(written);
    if (isSlip(written, closest)) {
      return Optional.of(closest);
    }
    int dot = written.indexOf('.');
    if (dot > 0) {
      String section = written.substring(0, dot);
      String meant = closest(section);
      return !KNOWN.contains(section) && isSlip(section, meant)
          ? Optional.of(meant)
          : elsewhere(written);
    }
    return elsewhere(written);
  }

  private static Optional<String> elsewhere(String written) {
    List<String> namesakes =
        KNOWN.stream().filter(known -> leaf(known).equals(leaf(written))).toList();
    return namesakes.size() == 1 ? Optional.of(namesakes.getFirst()) : Optional.empty();
  }

  private static boolean isSlip(String written, String known) {
    return distance(written, known) <= Math.clamp(leaf(known).length() / 4, 1, 3);
  }

  private static String closest(String written) {
    return closest(written, KNOWN);
  }

  /** The one of {@code keys} that takes the fewest edits to reach. */
  public static String closest(String written, Collection<String> keys) {
    String best = "";
    int least = Integer.MAX_VALUE;
    for (String known : keys) {
      if (Math.abs(written.length() - known.length()) >= least) {
        continue;
      }
      int distance = distance(written, known);
      if (distance < least) {
        least = distance;
        best = known;
      }
    }
    return best;
  }

  private static String leaf(String key) {
    return key.substring(key.lastIndexOf('.') + 1);
  }

  /** Levenshtein's distance, blind to letter case, over more of a key than any known one has. */
  private static int distance(String written, String known) {
    int[] row = new int[known.length() + 1];
    Arrays.setAll(row, column -> column);
    for (int i = 0; i < Math.min(written.length(), 80); i++) {
      char letter = Character.toLowerCase(written.charAt(i));
      int diagonal = row[0]++;
      for (int j = 1; j < row.length; j++) {
        int replaced = diagonal + (letter == known.charAt(j - 1) ? 0 : 1);
        diagonal = row[j];
        row[j] = Math.min(replaced, Math.min(row[j], row[j - 1]) + 1);
      }
    }
    return row[known.length()];
  }
}
