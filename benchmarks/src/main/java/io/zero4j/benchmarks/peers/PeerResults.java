package io.zero4j.benchmarks.peers;

import static java.util.Comparator.comparingDouble;

import io.zero4j.runtime.memory.Sizes;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;

/** A row's runs so far, and the table that they make. Each entrant's best run counts. */
final class PeerResults {
  private final PeerJob peerJob;
  private final OurRuns.Workload work;
  private final double peakTeraflops;
  private final Map<String, List<Timing>> runs = new LinkedHashMap<>();
  private final List<String> failures = new ArrayList<>();

  PeerResults(PeerJob peerJob, OurRuns.Workload work, double peakTeraflops) {
    this.peerJob = peerJob;
    this.work = work;
    this.peakTeraflops = peakTeraflops;
  }

  void add(Timing timing) {
    runs.computeIfAbsent(timing.entrant(), _ -> new ArrayList<>()).add(timing);
  }

  void addFailure(String message) {
    failures.add(message);
  }

  boolean hasFailures() {
    return !failures.isEmpty();
  }

  String table() {
    List<String> lines = new ArrayList<>();
    lines.add("\n" + peerJob.name() + ": " + work.description());
    runs.values().forEach(each -> lines.add(line(each)));
    lines.addAll(failures);
    best(Timing.OURS)
        .ifPresent(
            ours -> {
              fastestPeer().ifPresent(peer -> lines.add(againstPeer(ours, peer)));
              best(Timing.WITHOUT).ifPresent(plain -> lines.add(againstOurs(ours, plain)));
              best(Timing.BASELINE)
                  .ifPresent(
                      old ->
                          lines.add(
                              peerJob.feature().isPresent()
                                  ? againstOurs(ours, old)
                                  : againstBaseline(ours, old)));
            });
    return String.join("\n  ", lines);
  }

  private Optional<Timing> best(String entrant) {
    return runs.getOrDefault(entrant, List.of()).stream().min(comparingDouble(Timing::stepMillis));
  }

  private Optional<Timing> fastestPeer() {
    return List.of(Variant.values()).stream()
        .flatMap(variant -> best(variant.toString()).stream())
        .min(comparingDouble(Timing::stepMillis));
  }

  private String line(List<Timing> ofEntrant) {
    Timing best = Collections.min(ofEntrant, comparingDouble(Timing::stepMillis));
    double stepsPerSecond = (1 - best.padding()) * 1e3 / best.stepMillis();
    String onGpu =
        String.format(
            Locale.ROOT,
            "%s %10s",
            work.flops().isEmpty()
                ? ""
                : String.format(
                    Locale.ROOT,
                    "  MFU %4.1f%%",
                    100 * work.flops().getAsDouble() * stepsPerSecond / (peakTeraflops * 1e12)),
            best.reservedBytes() == Timing.UNKNOWN_BYTES ? "" : Sizes.format(best.reservedBytes()));
    String firstSteps =
        ofEntrant.stream()
            .flatMapToDouble(each -> each.firstStepSeconds().stream())
            .mapToObj(seconds -> String.format(Locale.ROOT, "%.1f", seconds))
            .collect(Collectors.joining(", "));
    return String.format(
        Locale.ROOT,
        "%-9s %8.2f ms %,10.0f %s/s%s  %s%s",
        best.entrant(),
        best.stepMillis(),
        work.perStep() * stepsPerSecond,
        work.unit(),
        peerJob.onGpu() ? onGpu : "",
        best.software(),
        firstSteps.isEmpty() ? "" : "; first step done after " + firstSteps + " s");
  }

  private String againstPeer(Timing ours, Timing peer) {
    List<String> untimed =
        List.of(Variant.values()).stream()
            .filter(variant -> variant.canRun(peerJob))
            .map(Variant::toString)
            .filter(variant -> !runs.containsKey(variant))
            .toList();
    String memory =
        String.format(
            Locale.ROOT,
            ", in %.2f of its memory",
            (double) ours.reservedBytes() / peer.reservedBytes());
    return String.format(
        Locale.ROOT,
        "%.2f times as fast as PyTorch's fastest variant, %s%s%s",
        ours.speedOver(peer),
        peer.entrant(),
        ours.reservedBytes() != Timing.UNKNOWN_BYTES && peerJob.onGpu() ? memory : "",
        untimed.isEmpty() ? "" : "; not timed: " + String.join(", ", untimed));
  }

  private String againstOurs(Timing ours, Timing plain) {
    return String.format(
        Locale.ROOT,
        "%.2f times the real tokens a second of %s without %s, in %.2f of its memory",
        ours.speedOver(plain),
        plain.software(),
        peerJob.feature().orElseThrow(),
        (double) ours.reservedBytes() / plain.reservedBytes());
  }

  private static String againstBaseline(Timing ours, Timing baseline) {
    return String.format(
        Locale.ROOT,
        "against the baseline: %+.1f%% step time, %+,d bytes of device memory",
        100 * (ours.stepMillis() / baseline.stepMillis() - 1),
        ours.reservedBytes() - baseline.reservedBytes());
  }
}
