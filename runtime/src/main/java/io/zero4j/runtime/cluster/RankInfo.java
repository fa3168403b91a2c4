package io.zero4j.runtime.cluster;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.GpuBackend;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * What a rank tells the others when it joins.
 *
 * @param cores names those that its process may use
 * @param localRank the launcher's number for it on its node; -1 if there is none
 * @param cards the UUIDs of the GPUs that it sees, in its own order
 */
record RankInfo(String node, String device, String cores, int localRank, List<String> cards) {
  /** This process's, on the CPU if there is no {@code backend}. */
  static RankInfo of(LaunchEnvironment launch, Optional<GpuBackend> backend) {
    String host = firstLine("/proc/sys/kernel/hostname", "");
    return new RankInfo(
        launch.node().isEmpty() ? host : host + " (node " + launch.node() + ")",
        backend.isEmpty() ? "cpu" : "cuda",
        firstLine("/proc/self/status", "Cpus_allowed_list"),
        launch.localRank().orElse(-1),
        backend.map(GpuBackend::cardIds).orElse(List.of()));
  }

  private static String firstLine(String file, String prefix) {
    try {
      return Files.readAllLines(Path.of(file)).stream()
          .filter(text -> text.startsWith(prefix))
          .findFirst()
          .orElse("");
    } catch (IOException e) {
      throw new RunFailedException("cannot read " + file + ": " + e, e);
    }
  }

  static RankInfo parse(String text) {
    List<String> lines = text.lines().toList();
    return new RankInfo(
        lines.get(0),
        lines.get(1),
        lines.get(2),
        Integer.parseInt(lines.get(3)),
        lines.subList(4, lines.size()));
  }

  String text() {
    return String.join("\n", node, device, cores, "" + localRank, String.join("\n", cards));
  }

  /**
   * How many of {@code all}, this one included, run on its cores. Slurm and {@code mpirun} may have
   * given each rank cores of its own.
   */
  int coreSharers(List<RankInfo> all) {
    return (int)
        all.stream().filter(other -> other.node.equals(node) && other.cores.equals(cores)).count();
  }
}
