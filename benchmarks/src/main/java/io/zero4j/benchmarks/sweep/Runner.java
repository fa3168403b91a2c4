package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.report.Results;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.JobFiles;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.output.JsonText;
import io.zero4j.trainer.plan.cluster.Cluster;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Trains jobs for a few steps, each in fresh processes and in a folder of its own. */
public final class Runner {
  /** The length of a run. */
  public record Steps(int warmUp, int timed) {}

  /**
   * One run.
   *
   * @param settings over the job's files and assignments
   */
  public record Point(String name, int ranks, Map<String, Object> settings) {}

  private final Path folder;
  private final boolean gpu;
  private final int ranks;
  private final Steps steps;
  private final FreshProcess process;
  private JobFiles start = new JobFiles();
  private int runs;

  Runner(Path folder, boolean gpu, int ranks, Steps steps, FreshProcess process) {
    this.folder = folder;
    this.gpu = gpu;
    this.ranks = ranks;
    this.steps = steps;
    this.process = process;
  }

  /** Names what every point starts from. */
  void startFrom(JobFiles job) {
    start = job;
  }

  public Path folder() {
    return folder;
  }

  public boolean isGpu() {
    return gpu;
  }

  public int ranks() {
    return ranks;
  }

  /** A point on the usual number of ranks. */
  public Point point(String name, Map<String, Object> settings) {
    return new Point(name, ranks, settings);
  }

  /**
   * The job that a point trains.
   *
   * @throws BadInputException if it is refused
   */
  public TrainingJob job(Point point) {
    return TrainingJob.of(files(point).read(), point.ranks(), gpu);
  }

  private JobFiles files(Point point) {
    List<String> all = new ArrayList<>();
    point.settings().forEach((key, value) -> all.add(key + "=" + value));
    all.add("train.steps=" + ((long) steps.warmUp() + steps.timed()));
    all.addAll(
        List.of(
            "train.export=false",
            "train.save_every=null",
            "train.resume=null",
            "runtime.ranks=" + point.ranks()));
    return start.and(List.of(), all);
  }

  /** Trains a point. Whatever becomes of it is in the result. */
  public RunResult run(Point point) {
    TrainingJob job;
    try {
      job = job(point);
    } catch (BadInputException refused) {
      return new RunResult.Missed(
          RunResult.Status.REFUSED, String.valueOf(refused.getMessage()).replaceAll("\\s+", " "));
    }
    Path run =
        Results.makeFolder(folder.resolve("points"))
            .resolve(++runs + "-" + point.name().replaceAll("[^\\w+]+", "-"));
    List<String> words = new ArrayList<>(List.of("train"));
    if (start.files().isEmpty()) {
      Path blank = folder.resolve("points").resolve("empty.json");
      JsonText.save(blank, "{}\n");
      words.add(blank.toString());
    }
    words.addAll(files(point).words());
    words.addAll(
        List.of("--device", gpu ? "cuda" : "cpu", "--output", run.toString(), "--overwrite"));
    FreshProcess.Exit exit = process.run(words, point.ranks(), Path.of(run + ".log"));
    if (exit.status() == 0) {
      return Measurement.read(job, run, steps.warmUp());
    }
    RunResult.Status status =
        exit.status() != Failure.BAD_INPUT
            ? RunResult.Status.FAILED
            : exit.complaint().contains("does not fit")
                ? RunResult.Status.DOES_NOT_FIT
                : RunResult.Status.REFUSED;
    return new RunResult.Missed(status, exit.complaint());
  }

  /** Runs {@code bench collectives} into this folder, and returns the cluster that it fitted. */
  public Cluster collectives(String... options) {
    List<String> words =
        new ArrayList<>(
            List.of(
                "bench",
                "collectives",
                "--device",
                gpu ? "cuda" : "cpu",
                "--output",
                folder.toString()));
    words.addAll(List.of(options));
    FreshProcess.Exit exit = process.run(words, ranks, folder.resolve("collectives.log"));
    if (exit.status() != 0) {
      throw new RunFailedException("the collectives could not be timed: " + exit.complaint());
    }
    return Cluster.named(folder.resolve("cluster.json").toString());
  }
}
