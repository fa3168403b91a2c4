package io.zero4j.trainer;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.cluster.Launch;
import io.zero4j.runtime.cluster.Member;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.data.Tokens;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.job.TrainingRun;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.Launcher;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.Progress;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/**
 * {@code zero4j train}. With several GPUs, this JVM checks the input and then runs the same command
 * in a child for each rank.
 */
@Command(name = "train", description = "Trains a model, and writes its metrics and weights.")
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

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    Optional<Launch> launch = Launch.detect(System.getenv());
    ZeroConfig config = arguments.load();
    Hardware hardware = hardware(config, launch);
    TrainingJob job = TrainingJob.of(config, hardware.ranks(), hardware.isGpu());
    try (Tokens tokens = job.openTokens()) {
      Samples samples = job.samples(tokens);
      Optional<OutputFolder> parents =
          RankProcesses.child().map(child -> new OutputFolder(child.output()));
      if (parents.isEmpty() && launch.map(Launch::rank).orElse(0) == 0) {
        tokens.requireBelow(job.model().vocabulary());
      }
      Launch place = launch.orElseGet(Launch::alone);
      if (place.size() > 1 || (hardware.isGpu() && job.ranks() == 1)) {
        Launcher.asMember(
            job, place, hardware, member -> asMember(job, hardware, samples, member, parents));
      } else {
        inFolder(job, hardware, samples, folder -> start(job, hardware, samples, folder));
      }
    }
    return 0;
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

  private void start(TrainingJob job, Hardware hardware, Samples samples, OutputFolder folder) {
    if (hardware.isGpu()) {
      RankProcesses.run(Main.class, wordsForChildren(), job.ranks(), folder.path());
    } else {
      Launcher.onCpu(job, runOf(job, samples, folder)::on);
    }
  }

  /** Rank 0 chooses the folder, unless a parent has, and tells the others. */
  private void asMember(
      TrainingJob job,
      Hardware hardware,
      Samples samples,
      Member member,
      Optional<OutputFolder> parents) {
    Consumer<OutputFolder> run =
        folder -> {
          Path chosen =
              Path.of(member.share("the output folder", folder.path().toString()).getFirst());
          runOf(job, samples, new OutputFolder(chosen)).on(Launcher.open(job, hardware, member));
        };
    if (member.rank() == 0 && job.resolved().ranksPerNode().isEmpty()) {
      member
          .irregularNodes()
          .ifPresent(warning -> spec.commandLine().getErr().println("warning: " + warning));
    }
    if (parents.isEmpty() && member.rank() == 0) {
      inFolder(job, hardware, samples, run);
    } else {
      run.accept(parents.orElse(new OutputFolder(Path.of(""))));
    }
  }

  private void inFolder(
      TrainingJob job, Hardware hardware, Samples samples, Consumer<OutputFolder> body) {
    OutputFolder folder =
        output == null ? OutputFolder.newUnder(Path.of("runs")) : new OutputFolder(output);
    try {
      folder.requireUsable(overwrite, job.startingFolder());
      announce(job, hardware, samples);
      body.accept(folder);
    } finally {
      if (output == null) {
        folder.removeIfEmpty();
      }
    }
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

  private TrainingRun runOf(TrainingJob job, Samples samples, OutputFolder folder) {
    return new TrainingRun(
        job,
        samples,
        folder,
        overwrite,
        spec.commandLine().getErr(),
        Progress.errorsGoToTerminal());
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
