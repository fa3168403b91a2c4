package io.zero4j.benchmarks.peers;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.launch.RankProcesses;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;

/**
 * Trains a row through DL4J's {@code fit}, with the example {@code FitBenchmark} in a fresh
 * process.
 */
final class FitRuns implements OurRuns {
  private static final String MAIN = "org.example.FitBenchmark";

  private final PeerJob peerJob;
  private final Path folder;
  private final List<String> java = new ArrayList<>(RankProcesses.javaLikeThis());

  /**
   * The command line has no DL4J, so {@code examples} is a class path with that and the example.
   */
  FitRuns(PeerJob peerJob, Path folder, String examples) {
    this.peerJob = peerJob;
    this.folder = Results.makeFolder(folder);
    for (String entry : examples.split(":", -1)) {
      if (!Files.exists(Path.of(entry.replaceFirst("\\*$", "")))) {
        throw new BadInputException(
            "the row %s needs examples/java, and %s is not there: run mvn compile in that folder, or give its class path with --examples"
                .formatted(peerJob.name(), entry));
      }
    }
    // The last class path counts. Ours comes first in it, so that this build is the one timed.
    java.addAll(List.of("-cp", System.getProperty("java.class.path") + ":" + examples));
  }

  @Override
  public Workload workload() {
    return new Workload(
        "batch " + peerJob.batch() + " through fit, from DataSets on the host",
        "rows",
        peerJob.batch(),
        OptionalDouble.empty());
  }

  @Override
  public String modelConfig() {
    return "{\"network\": \"" + peerJob.name() + "\"}";
  }

  @Override
  public Timing ours() throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(java);
    command.addAll(List.of(MAIN, peerJob.name(), "" + peerJob.batch(), "" + peerJob.timedSteps()));
    try (LoggedRun run = new LoggedRun(folder, Timing.OURS)) {
      run.start(command, Map.of(), "run this from a whole JDK or a bundle");
      JsonNode figures = run.awaitFigures();
      return new Timing(
          Timing.OURS,
          "this build",
          figures.path("step_ms").asDouble(),
          Timing.UNKNOWN_BYTES,
          OptionalDouble.of(figures.path("first_step_s").asDouble()));
    }
  }

  @Override
  public Timing baseline(Path launcher) {
    throw new RunFailedException(
        "a launcher has no DL4J, so --baseline cannot run the row " + peerJob.name());
  }
}
