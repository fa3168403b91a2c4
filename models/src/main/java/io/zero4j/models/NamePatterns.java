package io.zero4j.models;

import io.zero4j.runtime.BadInputException;
import java.util.BitSet;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Chooses parameters by name. A pattern matches one or more whole, consecutive parts of a dotted
 * name, so {@code layers.1} is not {@code layers.12}. In it, {@code *} stands for any text and
 * {@code {0..7}} for a range of numbers. A pattern that starts with {@code !} takes names out
 * again, and the last one that matches decides.
 *
 * @param key what messages call the patterns
 */
public record NamePatterns(String key, List<String> patterns) {
  public static final NamePatterns NONE = new NamePatterns("", List.of());

  private static final Pattern RANGE = Pattern.compile("\\{(\\d{1,9})\\.\\.(\\d{1,9})}");
  private static final Pattern NUMBER = Pattern.compile("\\d{1,9}(?!\\d)");
  private static final int EXAMPLES = 6;

  boolean match(String name) {
    for (String pattern : patterns.reversed()) {
      if (matches(pattern, name)) {
        return !pattern.startsWith("!");
      }
    }
    return false;
  }

  /** Refuses a pattern that matches nothing, since it is probably misspelt. */
  void requireUsed(List<String> names) {
    for (String pattern : patterns) {
      if (names.stream().noneMatch(name -> matches(pattern, name))) {
        throw new BadInputException(
            "%s: \"%s\" matches no parameter: use whole parts of names such as %s, with * for any text%s"
                .formatted(
                    key,
                    pattern,
                    String.join(", ", names.subList(0, Math.min(EXAMPLES, names.size()))),
                    pattern.startsWith("[")
                        ? ". A list needs quotes around each pattern, as in [\"bias\", \"*norm\"]"
                        : ""));
      }
    }
  }

  /** Follows every way of matching at once, so that no pattern takes long. */
  private static boolean matches(String written, String name) {
    String pattern = "." + written.substring(written.startsWith("!") ? 1 : 0) + ".";
    String text = "." + name + ".";
    BitSet reached = new BitSet();
    reached.set(0, text.length());
    Matcher range = RANGE.matcher(pattern);
    for (int i = 0; i < pattern.length() && !reached.isEmpty(); ) {
      char next = pattern.charAt(i);
      if (next == '*') {
        reached.set(reached.nextSetBit(0), text.length() + 1);
        i++;
      } else if (range.region(i, pattern.length()).lookingAt()) {
        reached =
            afterNumber(
                text, reached, Integer.parseInt(range.group(1)), Integer.parseInt(range.group(2)));
        i = range.end();
      } else {
        BitSet after = new BitSet();
        reached.stream()
            .filter(at -> at < text.length() && text.charAt(at) == next)
            .forEach(at -> after.set(at + 1));
        reached = after;
        i++;
      }
    }
    return !reached.isEmpty();
  }

  private static BitSet afterNumber(String text, BitSet starts, int least, int most) {
    BitSet after = new BitSet();
    Matcher number = NUMBER.matcher(text);
    for (int at : starts.stream().toArray()) {
      if (number.region(at, text.length()).lookingAt()) {
        int value = Integer.parseInt(number.group());
        after.set(number.end(), value >= least && value <= most);
      }
    }
    return after;
  }
}
