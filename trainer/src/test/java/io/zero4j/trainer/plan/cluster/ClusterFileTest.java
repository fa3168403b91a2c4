package io.zero4j.trainer.plan.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Transfer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ClusterFileTest {
  @TempDir Path folder;

  private Cluster read(String text) throws IOException {
    return Cluster.named(Files.writeString(folder.resolve("c.json"), text).toString());
  }

  @Test
  void aFileChangesItsPresetWhereverThatIsNamed() throws IOException {
    Cluster cluster =
        read(
            """
            between_nodes: {bandwidth: "100 Gb/s", all_gather: {latency: "2ms"}}
            preset: "h200"
            """);
    assertThat(cluster.get(Figure.BETWEEN_BANDWIDTH)).isEqualTo(12.5e9);
    assertThat(cluster.get(Figure.BETWEEN_LATENCY, Transfer.Kind.ALL_GATHER)).isEqualTo(2e-3);
    assertThat(cluster.get(Figure.BETWEEN_LATENCY, Transfer.Kind.ALL_REDUCE))
        .isCloseTo(5e-6, within(1e-12));
    assertThat(cluster.get(Figure.MEMORY)).isEqualTo(143771.0 * (1 << 20));
    assertThat(List.of(4, 12, 64).stream().map(cluster::ranksPerNode)).containsExactly(4, 6, 8);
  }

  @Test
  void everyFaultIsRefusedByItsLine() {
    assertThatThrownBy(
            () ->
                read(
                    """
                    preset: "h100"
                    inside_node: {bandwidth: "300 GBps"}
                    pcie: {bandwidth: "0 GB/s"}
                    between_nodes: {oversubscripton: 2}
                    devices_per_node: 2.5
                    disk: {latency: 5}
                    gpu_memory: "80 GiB"
                    host: "1 TiB"
                    nodes: 8
                    """))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(
            "line 2: inside_node.bandwidth: \"300 GBps\" is not understood",
            "line 3: pcie.bandwidth: it must be above zero",
            "line 4: between_nodes.oversubscripton: unknown key; the nearest is between_nodes.oversubscription",
            "line 5: devices_per_node: it must be a whole number",
            "line 6: disk.latency",
            "line 7: gpu_memory: unknown key; the nearest is device.memory",
            "line 8: host: it is a section; write { } around some of memory, cores, launch",
            "line 9: nodes: leave it out; --ranks");
    assertThatThrownBy(() -> read("devices_per_node: 4"))
        .hasMessageContainingAll("lacks device.kind", "preset");
  }

  @Test
  void everyPresetSurvivesBeingWritten() throws IOException {
    for (String name : Cluster.PRESETS) {
      Cluster preset = Cluster.named(name);
      Cluster again = read(preset.json());
      assertThat(again.isGpu()).isEqualTo(!name.equals("cpu"));
      for (Figure figure : Figure.values()) {
        assertThat(again.get(figure)).isCloseTo(preset.get(figure), withinPercentage(0.1));
      }
    }
  }
}
