package io.zero4j.runtime.text;

import java.util.Collection;
import java.util.Comparator;
import java.util.Locale;
import java.util.Optional;

/** Finds the known name that an unknown one was meant to be. Letter case does not count. */
public final class Spelling {
  /** More than any known name has. */
  private static final int LONGEST_NAME = 80;

  /** As between {@code eps} and {@code epsilon}. */
  private static final int LONGEST_ENDING = 4;

  private Spelling() {}

  /** The one of {@code known}, which is not empty, that takes the fewest edits to reach. */
  public static String closest(String written, Collection<String> known) {
    String plain = plain(written);
    String best = "";
    int least = Integer.MAX_VALUE;
    for (String name : known) {
      if (Math.abs(plain.length() - name.length()) < least) {
        int distance = distance(plain, plain(name));
        best = distance < least ? name : best;
        least = Math.min(least, distance);
      }
    }
    return best;
  }

  /** The closest of the names that are a slip of the pen away: a letter or two, or an ending. */
  public static Optional<String> meant(String written, Collection<String> known) {
    String plain = plain(written);
    return known.stream()
        .filter(name -> isSlip(plain, plain(name)))
        .min(Comparator.comparingInt(name -> distance(plain, plain(name))));
  }

  private static boolean isSlip(String written, String known) {
    int more = Math.abs(written.length() - known.length());
    if (more > LONGEST_ENDING) {
      return false;
    }
    boolean ending =
        (written.startsWith(known) || known.startsWith(written))
            && more < Math.min(written.length(), known.length());
    int leaf = known.length() - known.lastIndexOf('.') - 1;
    return ending || distance(written, known) <= Math.clamp(leaf / 4, 1, 2);
  }

  private static String plain(String name) {
    return name.substring(0, Math.min(name.length(), LONGEST_NAME))
        .toLowerCase(Locale.ROOT)
        .replace('-', '_');
  }

  /** Levenshtein's distance, in which swapping two neighbours is one edit. */
  private static int distance(String from, String to) {
    int[][] edits = new int[from.length() + 1][to.length() + 1];
    for (int i = 0; i <= from.length(); i++) {
      for (int j = 0; j <= to.length(); j++) {
        if (i == 0 || j == 0) {
          edits[i][j] = i + j;
          continue;
        }
        int least = edits[i - 1][j - 1] + (from.charAt(i - 1) == to.charAt(j - 1) ? 0 : 1);
        if (i > 1
            && j > 1
            && from.charAt(i - 1) == to.charAt(j - 2)
            && from.charAt(i - 2) == to.charAt(j - 1)) {
          least = Math.min(least, edits[i - 2][j - 2] + 1);
        }
        edits[i][j] = Math.min(least, Math.min(edits[i - 1][j], edits[i][j - 1]) + 1);
      }
    }
    return edits[from.length()][to.length()];
  }
}
