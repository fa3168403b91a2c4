package io.zero4j.benchmarks.peers;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.benchmarks.report.Results;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalDouble;
import java.util.stream.Stream;

/** Trains a row with {@code peer.py} or {@code networks.py}, in fresh processes each time. */
final class PyTorchRuns {
  private final PeerJob peerJob;
  private final Path folder;
  private final String python;
  private final Path cache;

  /**
   * Writes the scripts and the model's config into {@code folder}.
   *
   * @param cache Inductor's, which all rows share
   */
  PyTorchRuns(PeerJob peerJob, String modelConfig, Path folder, String python, Path cache)
      throws IOException {
    this.peerJob = peerJob;
    this.folder = Results.makeFolder(folder);
    this.python = python;
    this.cache = cache;
    Files.writeString(folder.resolve("config.json"), modelConfig);
    for (String script : List.of("peer.py", "models.py", "fp8.py", "networks.py")) {
      try (InputStream text =
          Objects.requireNonNull(PyTorchRuns.class.getResourceAsStream(script), script)) {
        Files.write(folder.resolve(script), text.readAllBytes());
      }
    }
  }

  /** Starts to compile a variant's kernels into the cache, which needs no idle machine. */
  LoggedRun precompile(Variant variant) throws IOException {
    LoggedRun run = new LoggedRun(folder, variant + "-precompile");
    Map<String, String> environment = environment(0, 1, freePort());
    // By default, each of these processes would start a compiler for every core.
    environment.put("TORCHINDUCTOR_COMPILE_THREADS", "3");
    start(run, variant, List.of("--precompile"), environment);
    return run;
  }

  /**
   * Forgets which form of each kernel was fastest while the card was shared, so that every timed
   * run has forms that were chosen on an idle one.
   */
  static void forgetTuning(Path cache) throws IOException {
    try (Stream<Path> files = Files.walk(cache)) {
      for (Path tuned : files.filter(file -> file.toString().endsWith(".best_config")).toList()) {
        Files.delete(tuned);
      }
    }
  }

  /** Starts a variant's ranks, which import PyTorch and then wait for {@link #time}. */
  LoggedRun prepare(Variant variant) throws IOException {
    LoggedRun run = new LoggedRun(folder, variant.toString());
    List<String> flags =
        peerJob.kind() == PeerJob.Kind.OFFLOADED
            ? List.of("--wait", "--offload")
            : List.of("--wait");
    int port = freePort();
    for (int rank = 0; rank < peerJob.ranks(); rank++) {
      start(run, variant, flags, environment(rank, peerJob.ranks(), port));
    }
    return run;
  }

  /** Waits until a prepared run has gone to sleep, or has failed. */
  static void awaitIdle(LoggedRun prepared) throws IOException, InterruptedException {
    prepared.awaitLine("ready");
  }

  static Timing time(Variant variant, LoggedRun prepared) throws IOException, InterruptedException {
    prepared.release();
    JsonNode figures = prepared.awaitFigures();
    return new Timing(
        variant.toString(),
        "PyTorch "
            + figures.path("version").asText()
            + (figures.has("attention") ? ", " + figures.path("attention").asText() : ""),
        figures.path("step_ms").asDouble(),
        figures.path("reserved_bytes").asLong(),
        OptionalDouble.empty());
  }

  private void start(
      LoggedRun run, Variant variant, List<String> flags, Map<String, String> environment) {
    List<String> command = new ArrayList<>(List.of(python));
    command.add(
        folder.resolve(peerJob.kind() == PeerJob.Kind.DL4J ? "networks.py" : "peer.py").toString());
    command.add(folder.resolve("config.json").toString());
    command.addAll(peerJob.peerArguments());
    command.addAll(variant.flags(peerJob));
    command.addAll(flags);
    run.start(command, environment, "name a Python that has PyTorch with --python");
  }

  private Map<String, String> environment(int rank, int ranks, int port) {
    Map<String, String> environment = new HashMap<>();
    environment.put("RANK", Integer.toString(rank));
    environment.put("WORLD_SIZE", Integer.toString(ranks));
    environment.put("MASTER_ADDR", "127.0.0.1");
    environment.put("MASTER_PORT", Integer.toString(port));
    environment.put("GLOO_SOCKET_IFNAME", "lo");
    environment.put("TORCHINDUCTOR_CACHE_DIR", cache.toAbsolutePath().toString());
    if (ranks > 1) {
      environment.put("NCCL_HOSTID", "peer-" + rank);
      environment.put("NCCL_SOCKET_IFNAME", "lo");
      environment.put("NCCL_IB_DISABLE", "1");
    }
    return environment;
  }

  private static int freePort() throws IOException {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }
}
