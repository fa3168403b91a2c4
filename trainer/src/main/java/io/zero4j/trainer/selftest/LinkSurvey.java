package io.zero4j.trainer.selftest;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.RankLocation;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;

/**
 * Finds the slow link. A collective of all ranks is as slow as its worst link, and does not say
 * which that is. So the ranks are laid out as a grid of prime sides, and the small groups along
 * each side are timed: 16 ranks take four rounds of pairs.
 */
record LinkSurvey(Peers peers, RankLocation location, SelftestReport report) {
  /** A link is called slow below this share of the median of those that were timed with it. */
  private static final double SLOW = 0.5;

  /** Ranks that were timed together, and their bus bandwidth in bytes a second. */
  record Route(List<Integer> ranks, double bandwidth) {}

  /** A slow link is a finding and no failure: the job works. */
  CheckResult run() {
    List<List<Route>> rounds = new ArrayList<>();
    int stride = 1;
    for (int extent : List.of(location.ranksPerNode(), peers.size() / location.ranksPerNode())) {
      for (int side = 2, left = extent; left > 1; side++) {
        for (; left % side == 0; left /= side, stride *= side) {
          rounds.add(time(side, stride));
        }
      }
    }
    for (Route route : rounds.stream().flatMap(List::stream).toList()) {
      report.add(
          "links",
          new TreeMap<>(
              Map.of(
                  "ranks", route.ranks(),
                  "nodes", nodes(peers.nodes(), route),
                  "bus_gb_per_second", route.bandwidth() / 1e9)));
    }
    return new CheckResult(true, describe(peers.nodes(), rounds));
  }

  private List<Route> time(int side, int stride) {
    BandwidthProbe.Timing timing;
    try (Communicator part = location.world().split(side, stride, Communicator.NO_BUDGET);
        BandwidthProbe probe = new BandwidthProbe(peers, location, part)) {
      timing = probe.sweep(Transfer.Kind.ALL_GATHER).getLast();
    }
    return IntStream.range(0, peers.size())
        .mapToObj(rank -> Group.world(rank, peers.size()).part(side, stride))
        .filter(group -> group.index() == 0)
        .map(group -> IntStream.range(0, side).map(group::worldRank).boxed().toList())
        .map(
            ranks ->
                new Route(
                    ranks,
                    timing.call().busBytes()
                        / ranks.stream().mapToDouble(timing.seconds()::get).max().orElseThrow()))
        .toList();
  }

  /** Names the slowest link, and those that fall behind their like. */
  static String describe(List<String> nodes, List<List<Route>> rounds) {
    Comparator<Route> byBandwidth = Comparator.comparingDouble(Route::bandwidth);
    List<Route> all = rounds.stream().flatMap(List::stream).toList();
    Route slowest = Collections.min(all, byBandwidth);
    Route fastest = Collections.max(all, byBandwidth);
    String text = "the slowest link is " + name(nodes, slowest);
    if (all.size() > 1) {
      text +=
          String.format(
              Locale.ROOT,
              ", %.1f times slower than the fastest, %s",
              fastest.bandwidth() / slowest.bandwidth(),
              name(nodes, fastest));
    }
    List<Route> slow = new ArrayList<>();
    for (List<Route> round : rounds) {
      double median = round.stream().sorted(byBandwidth).toList().get(round.size() / 2).bandwidth();
      round.stream().filter(route -> route.bandwidth() < SLOW * median).forEach(slow::add);
    }
    if (slow.isEmpty()) {
      return text;
    }
    List<Integer> suspects = new ArrayList<>(slow.getFirst().ranks());
    slow.forEach(route -> suspects.retainAll(route.ranks()));
    return text
        + ". Under half the speed of their like: "
        + Peers.few(slow.stream().map(route -> name(nodes, route)).toList(), "; ")
        + (suspects.size() == 1
            ? ". All of those have rank %d on %s"
                .formatted(suspects.getFirst(), nodes.get(suspects.getFirst()))
            : "");
  }

  private static List<String> nodes(List<String> nodes, Route route) {
    return route.ranks().stream().map(nodes::get).distinct().toList();
  }

  private static String name(List<String> nodes, Route route) {
    List<String> on = nodes(nodes, route);
    return "%s %s (ranks %s) at %s"
        .formatted(
            on.size() == 1 ? "within" : "between",
            Peers.few(on, " and "),
            Peers.few(route.ranks(), ", "),
            BandwidthProbe.spell(route.bandwidth()));
  }
}
