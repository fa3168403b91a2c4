package io.zero4j.trainer.selftest;

import io.zero4j.prefetch.FeatureChecks;
import io.zero4j.runtime.check.CollectiveCheck;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.plan.time.ClusterFit;
import io.zero4j.trainer.selftest.BandwidthProbe.Timing;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Supplier;

/**
 * One rank's part of {@code zero4j selftest}. The checks go from those that need least to those
 * that need most, so the first to fail is nearest the cause.
 *
 * @param backend empty on the CPU
 * @param opener opens this rank's device and connects it, once
 * @param remarks on how the ranks lie on the nodes and cards
 */
public record Selftest(
    Peers peers,
    Optional<GpuBackend> backend,
    Supplier<RankLocation> opener,
    List<String> remarks,
    Duration timeout,
    SelftestReport report) {
  /** Enough for NCCL to leave its protocol for small messages. */
  private static final long CHECKED_GPU_BYTES = 8 << 20;

  /** The same for MPI. */
  private static final long CHECKED_CPU_BYTES = 256 << 10;

  /** All ranks call this together. It throws if a rank or a library fails outright. */
  public void run() {
    SetupChecks setup = new SetupChecks(peers, report);
    boolean usable = report.check("versions", () -> setup.versions(backend));
    report.check("shared folder", setup::sharedFolder);
    if (usable) {
      // Opening a GPU compares the variables that must agree, and gives each rank a card.
      report.check(
          "variables and connection",
          () -> {
            String names = setup.variables(System.getenv());
            var _ = opener.get();
            return new CheckResult(true, "all ranks connected; " + names);
          });
      report.check("devices", () -> setup.devices(opener.get(), remarks));
      runOn(opener.get());
    }
    report.finish();
  }

  private void runOn(RankLocation location) {
    Calibration calibration = new Calibration(peers, location);
    int inNode = location.ranksPerNode();
    boolean right = inNode == 1 || collectives(location, inNode, "within a node", calibration);
    if (inNode < peers.size()) {
      right &= collectives(location, peers.size(), "across nodes", calibration);
    }
    if (!right) {
      return; // An engine could not even agree on its config.
    }
    if (peers.size() > 1) {
      report.check("links", new LinkSurvey(peers, location, report)::run);
    }
    if (peers.size() > 1 && location.device().kind() == Device.Kind.CUDA) {
      report.check("NCCL's features", () -> features(location));
    }
    TrainingChecks training = new TrainingChecks(peers, location, timeout);
    report.check("training on one rank", training::alone);
    for (int stage : List.of(0, 1, 2, 3)) {
      report.check("training at stage " + stage, () -> training.stage(stage));
    }
    report.check("training with ZeRO++", training::zeroPlus);
    report.check("calibration", () -> calibration.save(peers, report.folder()));
  }

  /** Checks and times each kind among every {@code size} consecutive ranks. */
  private boolean collectives(
      RankLocation location, int size, String where, Calibration calibration) {
    boolean right = true;
    List<ClusterFit.Timed> calls = new ArrayList<>();
    try (Communicator members = location.world().split(size, 1, Communicator.NO_BUDGET);
        BandwidthProbe probe = new BandwidthProbe(peers, location, members)) {
      for (Transfer.Kind kind : Transfer.Kind.values()) {
        right &=
            report.check(
                kind + " " + where, () -> collective(location, members, probe, kind, calls));
      }
    }
    calibration.fit(calls);
    return right;
  }

  private CheckResult collective(
      RankLocation location,
      Communicator members,
      BandwidthProbe probe,
      Transfer.Kind kind,
      List<ClusterFit.Timed> calls) {
    List<Timing> sweep = probe.sweep(kind);
    Timing eager = sweep.getLast();
    Timing captured = probe.captured(eager.call());
    sweep.forEach(timing -> enter(timing, false));
    enter(captured, true);
    // A step has no broadcast, so the time model has none.
    if (kind != Transfer.Kind.BROADCAST) {
      sweep.forEach(timing -> calls.add(timing.slowest()));
    }
    Optional<String> fault;
    long most =
        location.device().kind() == Device.Kind.CUDA ? CHECKED_GPU_BYTES : CHECKED_CPU_BYTES;
    long bytes = Math.min(most, eager.call().bytes() / 2);
    try (CollectiveCheck check = new CollectiveCheck(location.device(), members, bytes)) {
      fault = check.fault(kind);
    }
    return CheckResult.of(
        peers.faults("the results of a collective", fault),
        "bus bandwidth %s eager and %s captured, at %s"
            .formatted(
                BandwidthProbe.spell(eager.busBandwidth()),
                BandwidthProbe.spell(captured.busBandwidth()),
                Sizes.format(eager.call().bytes())));
  }

  private void enter(Timing timing, boolean captured) {
    report.add(
        "collectives",
        new TreeMap<>(
            Map.of(
                "collective",
                timing.call().kind().toString(),
                "ranks",
                timing.call().group().size(),
                "bytes",
                timing.call().bytes(),
                "captured",
                captured,
                "us",
                1e6 * timing.slowest().seconds(),
                "bus_gb_per_second",
                timing.busBandwidth() / 1e9)));
  }

  /** Those that {@code sm_budget: "auto"} would try. */
  private static CheckResult features(RankLocation location) {
    List<FeatureChecks.Verdict> verdicts = FeatureChecks.ofCandidates(location);
    List<String> lines =
        verdicts.stream()
            .map(
                each ->
                    each.name() + ": " + each.fault().orElse(each.taken() ? "right" : "declined"))
            .toList();
    return new CheckResult(
        verdicts.stream().allMatch(each -> each.fault().isEmpty()),
        lines.isEmpty() ? "these ranks' links have none to try" : String.join("; ", lines));
  }
}
