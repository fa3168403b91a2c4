package io.zero4j.trainer.selftest;

import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.output.JsonText;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.time.ClusterFit;
import io.zero4j.trainer.plan.time.Network;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;

/** A cluster file for {@code plan}, with these machines' memory, cores and links. */
final class Calibration {
  private final int ranksPerNode;
  private Cluster cluster;

  /** Takes the sizes of the smallest machine. All ranks call this together. */
  Calibration(Peers peers, RankLocation location) {
    ranksPerNode = location.ranksPerNode();
    Cluster preset = presetFor(location.device());
    double host = peers.least("the host's memory", (double) HostMemory.freeBytes());
    double device =
        preset.isGpu()
            ? peers.least("the GPU's memory", (double) location.device().freeBytes())
                + (double) preset.fixedBytes(peers.size())
            : host / ranksPerNode;
    double cores = peers.least("the cores", location.cores()) * ranksPerNode;
    cluster =
        preset
            .with(Figure.DEVICES_PER_NODE, ranksPerNode)
            .with(Figure.MEMORY, device)
            .with(Figure.HOST_MEMORY, host)
            .with(Figure.HOST_CORES, Math.max(1, Math.rint(cores)));
    location
        .device()
        .multiprocessors()
        .ifPresent(count -> cluster = cluster.with(Figure.MULTIPROCESSORS, count));
  }

  private static Cluster presetFor(Device device) {
    String name = device.description().toLowerCase(Locale.ROOT).replace("rtx ", "rtx");
    List<String> words = List.of(name.split("[ -]", -1));
    boolean gpu = device.kind() == Device.Kind.CUDA;
    return Cluster.PRESETS.stream()
        .filter(preset -> gpu && words.contains(preset))
        .findFirst()
        .map(Cluster::named)
        .orElseGet(() -> Cluster.standard(gpu));
  }

  /** Fits the link that these calls crossed. Those within a node must come first. */
  void fit(List<ClusterFit.Timed> calls) {
    cluster = ClusterFit.links(new Network(cluster, ranksPerNode), calls);
  }

  /** Writes the file if this is rank 0, and says how to use it. */
  CheckResult save(Peers peers, Path folder) {
    Path file = folder.resolve("cluster.json");
    if (peers.rank() == 0) {
      JsonText.save(file, cluster.json());
    }
    return new CheckResult(
        true,
        "measured links and memory, with the op rates of %s: give plan --cluster %s"
            .formatted(cluster.name(), file));
  }
}
