package io.zero4j.trainer;

import io.zero4j.config.Job;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.launch.RestartSupervisor;
import io.zero4j.trainer.launch.TrainingLaunch;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import io.zero4j.trainer.output.StepMetrics;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs a job from Java, as {@code zero4j train} does. It never ends the JVM, and leaves signals to
 * the application. One thread sets it up, and it can be run more than once.
 *
 * {@snippet :
 * TrainingResult result =
 *     Trainer.of(Path.of("job.yaml"), Path.of("ds_config.json"))
 *         .set("train.epochs", 2)
 *         .output(Path.of("runs/one"))
 *         .onStep(step -> System.out.println(step.loss()))
 *         .run();
 * }
 */
public final class Trainer {
  private final JobArguments arguments;
  private final Optional<Job.DeviceChoice> device;
  private Optional<Path> output = Optional.empty();
  private Optional<Consumer<StepMetrics>> onStep = Optional.empty();
  private boolean overwrite;
  private int maxRestarts;
  private PrintWriter console = new PrintWriter(System.err, true, System.err.charset());

  /** A job that has ended well. */
  record Finished(TrainingJob job, OutputFolder folder) {}

  Trainer(JobArguments arguments, Optional<Job.DeviceChoice> device) {
    this.arguments = arguments;
    this.device = device;
  }

  /** The job of these files, merged from first to last. They are read by {@link #run}. */
  public static Trainer of(Path... files) {
    JobArguments arguments = new JobArguments();
    arguments.files().addAll(List.of(files));
    return new Trainer(arguments, Optional.empty());
  }

  /**
   * Sets any key over the files, such as {@code runtime.ranks} or {@code runtime.device}.
   *
   * @param value a boolean, number, string or path, or a list, array or map of these; null for the
   *     default
   */
  public Trainer set(String key, @Nullable Object value) {
    arguments.assignments().add(ZeroConfig.assignment(key, value));
    return this;
  }

  /** The run's folder; by default a new one under {@code runs/}. */
  public Trainer output(Path folder) {
    output = Optional.of(folder);
    return this;
  }

  /** Whether an earlier run in that folder is replaced; by default it is refused. */
  public Trainer overwrite(boolean replaces) {
    overwrite = replaces;
    return this;
  }

  /** How often a job that fails starts again from its newest checkpoint, in a child process. */
  public Trainer maxRestarts(int restarts) {
    maxRestarts = restarts;
    return this;
  }

  /** Where the progress of ranks in this JVM goes; by default to standard error. */
  public Trainer console(PrintWriter progress) {
    console = progress;
    return this;
  }

  /**
   * Adds a callback for each optimizer step, which the training waits for. It runs once in each
   * process, on a rank's thread. What it throws ends the run, with no further checkpoint.
   */
  public Trainer onStep(Consumer<TrainingStep> callback) {
    Consumer<StepMetrics> added = metrics -> callback.accept(TrainingStep.of(metrics));
    onStep = Optional.of(onStep.map(earlier -> earlier.andThen(added)).orElse(added));
    return this;
  }

  /**
   * Trains to the end, and writes the run's folder.
   *
   * @throws BadInputException if the job is refused, with the cause and the cure
   * @throws RunFailedException if the run fails
   */
  public TrainingResult run() {
    return launch()
        .map(TrainingResult::of)
        .orElseThrow(
            () ->
                new RunFailedException(
                    "a signal to a rank's process has stopped the run: set train.resume to true to go on"));
  }

  /** The same; empty if a signal stopped the job. */
  Optional<Finished> launch() {
    Optional<LaunchEnvironment> launch = LaunchEnvironment.detect(System.getenv());
    ZeroConfig config = arguments.load();
    Hardware hardware = arguments.hardware(config, device, launch);
    boolean restarted = RankProcesses.child().filter(RankProcesses.Child::restarted).isPresent();
    TrainingJob job = TrainingJob.of(config, hardware.ranks(), hardware.isGpu());
    return new TrainingLaunch(
            job,
            hardware,
            launch.orElseGet(LaunchEnvironment::alone),
            output,
            StartMode.of(config.job().saving(), overwrite, restarted),
            new RestartSupervisor(Main.class, childWords(hardware), arguments.files(), maxRestarts),
            console,
            onStep)
        .run()
        .map(folder -> new Finished(job, folder));
  }

  /** The command with which a child process takes its part. */
  private List<String> childWords(Hardware hardware) {
    List<String> words = new ArrayList<>(List.of("train", "--device=" + hardware.device()));
    words.add("--ranks=" + hardware.ranks());
    if (overwrite) {
      words.add("--overwrite");
    }
    arguments.assignments().forEach(assignment -> words.add("--set=" + assignment));
    words.add("--");
    arguments.files().forEach(file -> words.add(file.toString()));
    return words;
  }
}
