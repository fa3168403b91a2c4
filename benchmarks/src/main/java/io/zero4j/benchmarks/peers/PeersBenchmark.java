package io.zero4j.benchmarks.peers;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.DeviceOption;
import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.TrainingJob;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code zero4j bench peers}. */
@Command(
    name = "peers",
    description = "zero4j beside PyTorch FSDP2, eager and compiled, in turns on the same card.",
    footer = {
      "  zero4j bench peers 1.5b llama --rounds 1",
      "  zero4j bench peers cpu --python env/bin/python"
    })
public final class PeersBenchmark extends Benchmark {
  @Parameters(
      paramLabel = "ROW",
      description =
          "1.5b, 124m-b32, 124m-b1, llama, offloaded, two-ranks or cpu. By default, all on the GPU.")
  private List<String> names = new ArrayList<>();

  @Option(
      names = "--python",
      paramLabel = "PATH",
      description = "A Python with PyTorch, and Transformers for llama.")
  private String python = "python3";

  @Option(
      names = "--rounds",
      paramLabel = "N",
      description = "How often each side runs; its best run counts. Default: 2.")
  private int rounds = 2;

  @Option(
      names = "--peak-tflops",
      paramLabel = "X",
      description =
          "The card's dense bf16 rate, for MFU. Default: 989, that of an H100 or H200 SXM.")
  private double peakTeraflops = 989;

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "Where the jobs and logs go. Default: runs/peers.")
  private Path output = Path.of("runs", "peers");

  @Override
  public Integer call() throws IOException, InterruptedException {
    if (rounds < 1 || !(peakTeraflops > 0)) {
      throw new BadInputException("--rounds and --peak-tflops must be positive");
    }
    List<Contest> contests =
        names.isEmpty()
            ? Contest.ALL.stream().filter(Contest::onGpu).toList()
            : names.stream().map(PeersBenchmark::named).toList();
    if (contests.stream().anyMatch(Contest::onGpu)) {
      try (Device device = DeviceOption.open(Job.DeviceChoice.CUDA)) {
        say(
            "On "
                + device.description()
                + ". Memory is one rank's reservation, without its CUDA context.");
      }
    }
    int status = 0;
    for (Contest contest : contests) {
      try {
        run(contest);
      } catch (RunFailedException failure) {
        say(contest.name() + ": " + failure.getMessage());
        status = 1;
      }
    }
    return status;
  }

  private static Contest named(String name) {
    return Contest.ALL.stream()
        .filter(contest -> contest.name().equals(name))
        .findFirst()
        .orElseThrow(
            () ->
                new BadInputException(
                    "there is no row "
                        + name
                        + ": choose from "
                        + Contest.ALL.stream().map(Contest::name).toList()));
  }

  private void run(Contest contest) throws IOException, InterruptedException {
    Entrants entrants = new Entrants(contest, output.resolve(contest.name()), python);
    Map<String, Entrants.Result> best = new LinkedHashMap<>();
    BiConsumer<String, Entrants.Result> keep =
        (side, result) ->
            best.merge(
                side, result, (one, other) -> one.stepMillis() <= other.stepMillis() ? one : other);
    for (int round = 0; round < rounds; round++) {
      keep.accept("eager", entrants.peer(false));
      keep.accept("ours", entrants.ours());
      if (contest.onGpu()) {
        keep.accept("compiled", entrants.peer(true));
      }
    }
    Entrants.Result ours = Objects.requireNonNull(best.remove("ours"));
    Entrants.Result rival =
        Collections.min(best.values(), Comparator.comparingDouble(Entrants.Result::stepMillis));
    TrainingJob job = entrants.job();
    sayFormatted(
        "%n%s: %,d parameters, %d x %d tokens on each of %d rank(s)",
        contest.name(),
        job.model().parameterCount(),
        contest.batch(),
        contest.length(),
        contest.ranks());
    say(row(contest, job, ours));
    best.values().forEach(peer -> say(row(contest, job, peer)));
    sayFormatted(
        "  %.2f times as fast as the faster peer%s; first step done %.1f s after the command",
        rival.stepMillis() / ours.stepMillis(),
        contest.onGpu()
            ? String.format(
                Locale.ROOT,
                ", in %.2f of its memory",
                (double) ours.reservedBytes() / rival.reservedBytes())
            : "",
        ours.firstStepSeconds().orElseThrow());
  }

  private String row(Contest contest, TrainingJob job, Entrants.Result result) {
    double tokensPerSecond = job.tokensPerStep() / result.stepMillis() * 1e3;
    String row =
        String.format(
            Locale.ROOT,
            "  %-48s %8.1f ms %,10.0f tokens/s",
            result.name(),
            result.stepMillis(),
            tokensPerSecond);
    double utilization =
        tokensPerSecond * job.model().flopsPerToken(contest.length()) / (peakTeraflops * 1e12);
    return contest.onGpu()
        ? row
            + String.format(
                Locale.ROOT,
                "  MFU %4.1f%% %10s",
                100 * utilization,
                Sizes.format(result.reservedBytes()))
        : row;
  }
}
