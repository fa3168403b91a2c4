package io.zero4j.trainer;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.Launch;
import io.zero4j.runtime.cluster.Member;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Site;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.job.TrainingRun;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.Launcher;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.launch.Termination;
import io.zero4j.trainer.output.FolderLock;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.Progress;
import io.zero4j.trainer.output.Start;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/**
 * {@code zero4j train}. This JVM is one rank of a launcher's job, or holds all ranks as threads, or
 * checks the input and then runs the same command in children: one for each GPU, or one that can be
 * started again.
 */
@Command(
    name = "train",
    description = "Trains a model, and writes its metrics and weights.",
    footerHeading = Main.EXAMPLES,
    footer = {
      "  zero4j train examples/quickstart.json",
      "  zero4j train job.json ds_config.json --ranks 4 --set zero_optimization.stage=3",
      "  zero4j train job.json --output runs/one --set train.save_every=100 --set train.resume=true"
    })
final class TrainCommand implements Callable<Integer> {
  @Mixin private JobArguments arguments = new JobArguments();

  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "Where to train. auto takes CUDA where there is a GPU.")
  private Job.@Nullable DeviceChoice device;

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "The run's folder; by default a new one under runs/.")
  private @Nullable Path output;

  @Option(names = "--overwrite", description = "Replaces an earlier run in that folder.")
  private boolean overwrite;

  @Option(
      names = "--max-restarts",
      paramLabel = "N",
      description =
          "Starts a job on this machine again, from its newest checkpoint, up to N times if it fails.")
  private int maxRestarts;

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  /** What every way of running needs. */
  private record Setup(TrainingJob job, Hardware hardware, Samples samples, Start start) {}

  @Override
  public Integer call() {
    Optional<Launch> launch = Launch.detect(System.getenv());
    Optional<RankProcesses.Child> child = RankProcesses.child();
    Launch place = launch.orElseGet(Launch::alone);
    ZeroConfig config = arguments.load();
    Hardware hardware = hardware(config, launch);
    TrainingJob job = TrainingJob.of(config, hardware.ranks(), hardware.isGpu());
    Start start =
        Start.of(
            config.job().saving(),
            overwrite,
            child.filter(RankProcesses.Child::restarted).isPresent());
    try (Corpus data = job.openData()) {
      Setup setup = new Setup(job, hardware, data.samples(), start);
      if (child.isEmpty()) {
        checkOptions(config.job().saving(), place);
        if (place.rank() == 0) {
          data.check();
          data.notes().forEach(spec.commandLine().getErr()::println);
        }
      }
      return run(setup, place, child.map(self -> new OutputFolder(self.output())))
          ? 0
          : Failure.TERMINATED;
    }
  }

  /** A launcher's only process may still start ranks of its own. */
  private Hardware hardware(ZeroConfig config, Optional<Launch> launch) {
    Job.DeviceChoice choice = Objects.requireNonNullElse(device, config.job().device());
    OptionalInt ranks = arguments.ranks(config);
    if (launch.isPresent() && (launch.get().size() > 1 || ranks.isEmpty())) {
      return Hardware.under(launch.get(), choice, ranks, GpuBackend.find());
    }
    return Hardware.choose(
        choice, ranks, GpuBackend.find(), "1".equals(System.getenv(GpuBackend.SHARE_GPU)));
  }

  private void checkOptions(Job.Saving saving, Launch place) {
    if (maxRestarts < 0) {
      throw new BadInputException("--max-restarts must be 0 or more, not " + maxRestarts);
    }
    if (maxRestarts > 0 && place.size() > 1) {
      throw new BadInputException(
          "--max-restarts is for a job that zero4j starts itself: under %s, let the launcher restart it, with train.resume true"
              .formatted(place.launcher()));
    }
    if (saving.resumeNewest() && output == null) {
      throw new BadInputException(
          "train.resume is true, but a new folder holds no checkpoint: name the run's folder with --output");
    }
  }

  /**
   * Returns false if a signal stopped the job.
   *
   * @param parents the folder that a parent process has taken for this one
   */
  private boolean run(Setup setup, Launch place, Optional<OutputFolder> parents) {
    boolean oneGpu = setup.hardware.isGpu() && setup.job.ranks() == 1;
    if (parents.isEmpty()
        && place.size() == 1
        && (maxRestarts > 0 || (setup.hardware.isGpu() && !oneGpu))) {
      return inFolder(setup, parents, folder -> asParent(setup, folder));
    }
    if (place.size() > 1 || oneGpu) {
      return Launcher.asMember(
          setup.job, place, setup.hardware, member -> asMember(setup, member, parents));
    }
    return inFolder(setup, parents, folder -> Launcher.onCpu(setup.job, runOf(setup, folder)::on));
  }

  private boolean asParent(Setup setup, OutputFolder folder) {
    List<String> words = wordsForChildren();
    if (overwrite && maxRestarts > 0) {
      folder.clear(); // Or a restart could take the earlier run's checkpoints for its own.
    }
    int processes = setup.hardware.isGpu() ? setup.job.ranks() : 1;
    for (int restarts = 0; ; restarts++) {
      try {
        return RankProcesses.run(Main.class, words, processes, folder.path(), restarts > 0);
      } catch (RunFailedException failure) {
        if (restarts == maxRestarts || Termination.isRequested()) {
          throw failure;
        }
        say(
            "zero4j: %s%nRestart %d of %d"
                .formatted(failure.getMessage(), restarts + 1, maxRestarts));
      }
    }
  }

  /** Rank 0 chooses the folder, and tells the others. */
  private boolean asMember(Setup setup, Member member, Optional<OutputFolder> parents) {
    Predicate<Path> run =
        proposed -> {
          Path chosen =
              Path.of(
                  member
                      .share("the output folder", proposed.toAbsolutePath().toString())
                      .getFirst());
          Site site = Launcher.open(setup.job, setup.hardware, member);
          return runOf(setup, new OutputFolder(member.rank() == 0 ? proposed : chosen))
              .on(site, member.stopPoint());
        };
    if (member.rank() > 0) {
      return run.test(Path.of(""));
    }
    if (setup.job.resolved().ranksPerNode().isEmpty()) {
      member.irregularNodes().ifPresent(warning -> say("warning: " + warning));
    }
    return inFolder(setup, parents, folder -> run.test(folder.path()));
  }

  private boolean inFolder(
      Setup setup, Optional<OutputFolder> parents, Predicate<OutputFolder> body) {
    if (parents.isPresent()) {
      return body.test(parents.get());
    }
    OutputFolder folder =
        output == null ? OutputFolder.newUnder(Path.of("runs")) : new OutputFolder(output);
    try (FolderLock _ = folder.claim(setup.start, setup.job.startingFolder())) {
      announce(setup.job, setup.hardware, setup.samples);
      return body.test(folder);
    } finally {
      if (output == null) {
        folder.removeIfEmpty();
      }
    }
  }

  private void say(String line) {
    spec.commandLine().getErr().println(line);
    spec.commandLine().getErr().flush();
  }

  private TrainingRun runOf(Setup setup, OutputFolder folder) {
    return new TrainingRun(
        setup.job,
        setup.samples,
        folder,
        setup.start,
        spec.commandLine().getErr(),
        Progress.errorsGoToTerminal());
  }

  private List<String> wordsForChildren() {
    List<Path> files = spec.commandLine().getParseResult().matchedPositionalValue(0, List.of());
    for (Path file : files) {
      if (!Files.isRegularFile(file)
          || file.startsWith("/dev/stdin")
          || file.startsWith("/dev/fd")) {
        throw new BadInputException(
            file
                + " cannot be read again by each rank's process: save it as a file, and name that");
      }
    }
    return spec.root().commandLine().getParseResult().originalArgs();
  }

  private void announce(TrainingJob job, Hardware hardware, Samples samples) {
    PrintWriter err = spec.commandLine().getErr();
    job.resolved().report().warnings().forEach(warning -> err.println("warning: " + warning));
    err.printf(
        Locale.ROOT,
        "Training %,d parameters in %s at stage %d, with %d %s on %s%s%n",
        job.model().parameterCount(),
        job.type(),
        job.stage(),
        job.ranks(),
        job.ranks() == 1 ? "rank" : "ranks",
        hardware.device(),
        hardware.reason());
    Job sections = job.config().job();
    if (sections.data().format() != Job.Format.RANDOM) {
      double epochs = (double) sections.train().steps() * job.batch().global() / samples.perEpoch();
      err.printf(
          Locale.ROOT,
          "Data: %,d samples of %d tokens, for %.2f epochs%n",
          samples.perEpoch(),
          job.sequenceLength(),
          epochs);
    }
    job.resolved().report().notes().forEach(err::println);
    err.flush();
  }
}
