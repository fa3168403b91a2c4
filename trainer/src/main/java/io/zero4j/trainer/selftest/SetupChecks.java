package io.zero4j.trainer.selftest;

import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.GpuBackend.Component;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.job.SharedFolder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** What the ranks have and see, before any collective runs. */
record SetupChecks(Peers peers, SelftestReport report) {
  /** Those of the libraries that carry collectives. A report is for others to read. */
  private static final String REPORTED = "(NCCL|UCX|FI)_.*|CUDA_VISIBLE_DEVICES";

  private static final String PRIVATE = ".*(SECRET|TOKEN|PASSW|AUTH|KEY).*";

  /** Fails if a library is unusable, or if the ranks' zero4j or NCCL differ. */
  CheckResult versions(Optional<GpuBackend> backend) {
    List<Component> parts = backend.map(GpuBackend::inspect).orElse(List.of());
    String zero4j = SetupChecks.class.getPackage().getImplementationVersion();
    List<String> mustAgree =
        new ArrayList<>(List.of("zero4j " + Objects.requireNonNullElse(zero4j, "(not packaged)")));
    parts.stream()
        .filter(part -> part.name().startsWith("NCCL") && part.usable())
        .forEach(nccl -> mustAgree.add("NCCL " + nccl.detail().split(" ", 2)[0]));
    List<String> all = new ArrayList<>(List.of("JDK " + Runtime.version()));
    parts.forEach(part -> all.add(part.name() + ": " + part.detail()));
    record("versions", String.join("; ", all));
    Optional<String> unusable =
        peers.faults(
            "the libraries",
            parts.stream()
                .filter(part -> !part.usable() && !part.name().startsWith("NVTX"))
                .findFirst()
                .map(part -> part.name() + ": " + part.detail() + "; see 'zero4j doctor' there"));
    Map<String, List<Integer>> versions = record("versions", String.join(", ", mustAgree));
    return CheckResult.of(
        unusable.or(
            () ->
                versions.size() == 1
                    ? Optional.empty()
                    : Optional.of(describe(versions) + ": install the same on all nodes")),
        String.join(", ", mustAgree) + ", " + all.getFirst());
  }

  /** Probes rank 0's folder as a job probes its output folder. */
  CheckResult sharedFolder() {
    Path folder =
        Path.of(peers.share("the folder", report.folder().toAbsolutePath().toString()).getFirst());
    List<String> faults = new ArrayList<>();
    SharedFolder.probe(folder, peers.rank(), text -> peers.share("the ranks' files", text))
        .forEach(
            (rank, fault) ->
                faults.add("rank %d on %s (%s)".formatted(rank, peers.nodes().get(rank), fault)));
    return faults.isEmpty()
        ? new CheckResult(true, "every rank writes to " + folder)
        : new CheckResult(
            false,
            "%s is out of reach for %s: a job's output folder must be on a file system that all share"
                .formatted(folder, Peers.few(faults, ", ")));
  }

  /** Enters the ranks' variables in the report, and returns the names of this rank's. */
  String variables(Map<String, String> environment) {
    Map<String, String> variables = new TreeMap<>(environment);
    variables.keySet().removeIf(name -> !name.matches(REPORTED) || name.matches(PRIVATE));
    record("variables", variables.toString());
    return variables.isEmpty()
        ? "none of NCCL or UCX is set"
        : String.join(", ", variables.keySet());
  }

  /** Cards of different kinds work together, at the pace of the slowest. */
  CheckResult devices(RankLocation location, List<String> remarks) {
    Map<String, List<Integer>> kinds = record("devices", location.device().description());
    List<String> parts = new ArrayList<>();
    parts.add(
        "%d rank(s) on %d node(s), with %s"
            .formatted(
                peers.size(),
                peers.nodes().stream().distinct().count(),
                kinds.size() == 1 ? location.device().description() : describe(kinds)));
    parts.add("at least %.1f cores a rank".formatted(peers.least("the cores", location.cores())));
    parts.addAll(remarks);
    return new CheckResult(true, String.join("; ", parts));
  }

  /** Enters in a table of the report which ranks have which value, and returns that. */
  private Map<String, List<Integer>> record(String table, String own) {
    List<String> values = peers.share("the ranks' " + table, own);
    Map<String, List<Integer>> ranks =
        IntStream.range(0, peers.size())
            .boxed()
            .collect(Collectors.groupingBy(values::get, LinkedHashMap::new, Collectors.toList()));
    ranks.forEach(
        (value, which) -> report.add(table, new TreeMap<>(Map.of("ranks", which, "value", value))));
    return ranks;
  }

  private String describe(Map<String, List<Integer>> ranks) {
    return Peers.few(
        ranks.entrySet().stream()
            .map(
                each ->
                    "%s on %s (rank %s)"
                        .formatted(
                            each.getKey(),
                            peers.nodes().get(each.getValue().getFirst()),
                            Peers.few(each.getValue(), ", ")))
            .toList(),
        "; ");
  }
}
