package io.zero4j.trainer.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.device.GpuBackend;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("gpu")
class OwnKernelsTest {
  @Test
  void twoNcclRanksAtStageThreeMatchOne(@TempDir Path folder) throws Exception {
    Map<Path, Process> processes = new LinkedHashMap<>();
    try {
      int port = freePort();
      for (int[] place : new int[][] {{0, 1}, {0, 2}, {1, 2}}) {
        Path log = folder.resolve("rank-" + place[0] + "-of-" + place[1] + ".log");
        processes.put(log, start(place[0], place[1], port, folder.resolve(place[1] + ".txt"), log));
      }
      for (Map.Entry<Path, Process> each : processes.entrySet()) {
        boolean succeeded =
            each.getValue().waitFor(Duration.ofSeconds(90)) && each.getValue().exitValue() == 0;
        assertThat(succeeded)
            .as("%s:%n%s", each.getKey(), Files.readString(each.getKey()))
            .isTrue();
      }
    } finally {
      processes.values().forEach(Process::destroyForcibly);
    }
    double[] first = weights(folder.resolve("1.txt"), 0);
    double[] last = weights(folder.resolve("1.txt"), 1);
    assertThat(
            IntStream.range(0, first.length)
                .mapToDouble(i -> Math.abs(last[i] - first[i]))
                .max()
                .orElseThrow())
        .as("the largest change of a weight")
        .isBetween(1e-3, 1.0);
    assertThat(weights(folder.resolve("2.txt"), 1)).containsExactly(last, within(1e-6));
  }

  private static int freePort() throws IOException {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  private static Process start(int rank, int ranks, int port, Path output, Path log)
      throws IOException {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    ProcessBuilder builder =
        new ProcessBuilder(
            java,
            "-cp",
            System.getProperty("java.class.path"),
            OwnKernels.class.getName(),
            output.toString());
    if (ranks > 1) {
      builder
          .environment()
          .putAll(
              Map.of(
                  "RANK",
                  "" + rank,
                  "LOCAL_RANK",
                  "" + rank,
                  "WORLD_SIZE",
                  "" + ranks,
                  "MASTER_ADDR",
                  "127.0.0.1",
                  "MASTER_PORT",
                  "" + port,
                  GpuBackend.SHARE_GPU,
                  "1"));
    }
    return builder.redirectErrorStream(true).redirectOutput(log.toFile()).start();
  }

  private static double[] weights(Path file, int line) throws IOException {
    return Arrays.stream(Files.readAllLines(file).get(line).strip().split(" "))
        .mapToDouble(Double::parseDouble)
        .toArray();
  }
}
