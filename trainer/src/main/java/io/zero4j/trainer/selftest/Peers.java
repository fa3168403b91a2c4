package io.zero4j.trainer.selftest;

import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * The ranks of a self-test, as one of them sees them.
 *
 * @param nodes the name of each rank's node
 * @param exchange takes a subject and a text, and gives every rank's text. Between processes it
 *     goes around the collectives, which are under test
 */
public record Peers(
    int rank, List<String> nodes, BiFunction<String, String, List<String>> exchange) {
  private static final int MOST_NAMED = 4;

  int size() {
    return nodes.size();
  }

  /** Every rank's text, in rank order. All ranks call this together, as they do the next two. */
  List<String> share(String what, String text) {
    return exchange.apply(what, text);
  }

  List<Double> share(String what, double number) {
    return share(what, Double.toString(number)).stream().map(Double::valueOf).toList();
  }

  /** What the first few ranks that found a fault say, each with its node; empty if none did. */
  Optional<String> faults(String what, Optional<String> own) {
    List<String> all = share(what, own.orElse(""));
    List<String> found =
        IntStream.range(0, size())
            .filter(each -> !all.get(each).isEmpty())
            .mapToObj(each -> "on " + nodes.get(each) + ", " + all.get(each))
            .toList();
    return found.isEmpty() ? Optional.empty() : Optional.of(few(found, "; "));
  }

  double most(String what, double number) {
    return Collections.max(share(what, number));
  }

  double least(String what, double number) {
    return Collections.min(share(what, number));
  }

  /** The first few of many, for people. */
  static String few(List<?> items, String separator) {
    return items.stream()
            .limit(MOST_NAMED)
            .map(String::valueOf)
            .collect(Collectors.joining(separator))
        + (items.size() > MOST_NAMED
            ? separator + "and " + (items.size() - MOST_NAMED) + " more"
            : "");
  }
}
