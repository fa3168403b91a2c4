package io.zero4j.benchmarks;

import io.zero4j.config.ConfigLayer;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cluster.StopPoint;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.RanksOption;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.job.TrainingRun;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.Launcher;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.Stream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/**
 * Runs the loop of {@code train} on a tiny model, so that whatever a step or a save leaks adds up
 * quickly. A leak raises a figure's floor, where a save in flight or the JIT only adds a peak: so
 * the verdict compares the least of the last readings with the least of some just after warm-up.
 */
@Command(
    name = "soak",
    description = {
      "Whether heap, native memory, threads and open files stay flat over a long run with checkpoints.",
      "The CPU has 3 ranks by default. GPUs have one rank, or as many as mpirun starts."
    },
    footer = {
      "  zero4j bench soak --device cpu --ranks 4",
      "  mpirun -np 2 zero4j bench soak --device cuda"
    })
final class SoakBenchmark extends Benchmark {
  private static final int READINGS = 20;
  private static final int WARM_UP_READINGS = 4;
  private static final int COMPARED_READINGS = 4;
  private static final int SAVES_PER_READING = 10;
  private static final double MIB = 1 << 20;

  /** The JVM starts and ends about so many compiler threads as it goes. */
  private static final int JIT_THREADS = 4;

  /** One figure over time, and how much it may grow. */
  record Series(String name, double allowance, List<Double> values) {
    Series(String name, double allowance) {
      this(name, allowance, new ArrayList<>());
    }

    double growth() {
      return floorFrom(READINGS - COMPARED_READINGS) - floorFrom(WARM_UP_READINGS);
    }

    private double floorFrom(int first) {
      return values.stream()
          .skip(first)
          .limit(COMPARED_READINGS)
          .min(Double::compare)
          .orElseThrow();
    }
  }

  @Option(
      names = "--steps",
      paramLabel = "N",
      description = "A multiple of 20. Default: ${DEFAULT-VALUE}.")
  private int steps = 20_000;

  @Mixin private RanksOption ranks = new RanksOption();

  @Option(names = "--set", paramLabel = "KEY=VALUE", description = "Changes the job, as for train.")
  private List<String> assignments = new ArrayList<>();

  @Mixin private BenchDevice device = new BenchDevice();

  private final List<Series> series =
      new ArrayList<>(
          List.of(
              new Series("heap MiB", 1),
              new Series("native MiB", 16),
              new Series("threads", JIT_THREADS),
              new Series("open files", 0)));

  @Override
  public Integer call() {
    if (steps < READINGS || steps % READINGS != 0) {
      throw new BadInputException("--steps must be a multiple of " + READINGS);
    }
    LaunchEnvironment launch =
        LaunchEnvironment.detect(System.getenv()).orElseGet(LaunchEnvironment::alone);
    Hardware hardware = hardware(launch);
    int saveEvery = Math.ceilDiv(steps, READINGS * SAVES_PER_READING);
    ZeroConfig config =
        ZeroConfig.unchecked(
            List.of(
                ConfigLayer.parse(job(hardware.isGpu() ? 64 : 16, steps, saveEvery)),
                ConfigLayer.assign("--set", assignments)));
    TrainingJob job = TrainingJob.of(config, hardware.ranks(), hardware.isGpu());
    if (job.config().job().train().steps() != steps) {
      throw new BadInputException("give the length of the run with --steps, and not with --set");
    }
    if (hardware.isGpu()) {
      series.add(new Series("GPU MiB", 16));
    }
    boolean whole =
        (hardware.isGpu() || launch.size() > 1)
            ? Launcher.inProcessGroup(
                job,
                launch,
                hardware,
                processGroup ->
                    train(
                        job, Launcher.open(job, hardware, processGroup), processGroup.stopPoint()))
            : Launcher.onCpu(job, (location, stop) -> train(job, location, stop));
    if (whole && launch.rank() == 0) {
      judge();
    }
    return whole ? 0 : Failure.TERMINATED;
  }

  private static String job(int width, int steps, int saveEvery) {
    return """
      {"model": {"config": {"model_type": "gpt2", "vocab_size": 64, "n_positions": 8, "n_embd": %d, "n_layer": 2, "n_head": 1}},
       "data": {"format": "random", "sequence_length": 8},
       "train": {"steps": %d, "save_every": %d, "keep": 2, "export": false},
       "train_micro_batch_size_per_gpu": 1,
       "optimizer": {"type": "AdamW", "params": {"lr": 1e-4}},
       "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0, "stage3_max_reuse_distance": 0}}
      """
        .formatted(width, steps, saveEvery);
  }

  private Hardware hardware(LaunchEnvironment launch) {
    OptionalInt asked = ranks.given();
    Hardware found =
        Hardware.under(launch, device.choice(), OptionalInt.empty(), GpuBackend.find());
    return (found.isGpu() || launch.size() > 1)
        ? Hardware.under(launch, device.choice(), asked, GpuBackend.find())
        : new Hardware(asked.orElse(3), Optional.empty(), "");
  }

  private boolean train(TrainingJob job, RankLocation location, StopPoint stop) {
    boolean leads = location.world().rank() == 0;
    try (Corpus data = job.openData()) {
      Path folder =
          Path.of(
              location
                  .share(leads ? Files.createTempDirectory("zero4j-soak-").toString() : "")
                  .getFirst());
      try {
        return new TrainingRun(
                job,
                data.samples(),
                new OutputFolder(folder),
                new StartMode(false, false, Optional.empty()),
                new PrintWriter(Writer.nullWriter()),
                false)
            .on(
                location,
                stop,
                step -> {
                  if (leads && step.step() % (steps / READINGS) == 0) {
                    read(step.step(), location.device());
                  }
                });
      } finally {
        if (leads) {
          delete(folder);
        }
      }
    } catch (IOException e) {
      throw new RunFailedException("cannot use a temporary folder: " + e, e);
    }
  }

  private static void delete(Path folder) throws IOException {
    try (Stream<Path> all = Files.walk(folder)) {
      for (Path path : all.sorted(Comparator.reverseOrder()).toList()) {
        Files.deleteIfExists(path);
      }
    }
  }

  /** Native memory is the process's anonymous resident memory, less the heap's size. */
  private void read(long step, Device processor) {
    if (series.getFirst().values.isEmpty()) {
      say(
          series.stream()
              .map(each -> "%12s".formatted(each.name))
              .reduce("    step", String::concat));
    }
    System.gc();
    Runtime runtime = Runtime.getRuntime();
    // A pool's figure from the collection leaves out what other ranks have made since.
    long heap =
        ManagementFactory.getMemoryPoolMXBeans().stream()
            .map(MemoryPoolMXBean::getCollectionUsage)
            .mapToLong(usage -> usage == null ? 0 : usage.getUsed())
            .sum();
    double[] now = {
      heap / MIB,
      (status("RssAnon:") * 1024 - runtime.totalMemory()) / MIB,
      (double) entries("task"),
      (double) entries("fd"),
      -processor.freeBytes() / MIB
    };
    StringBuilder line = new StringBuilder("%8d".formatted(step));
    for (int i = 0; i < series.size(); i++) {
      List<Double> values = series.get(i).values;
      values.add(now[i]);
      // Of the GPU only the free memory is known, so its column counts from the first reading.
      double shown = i == now.length - 1 ? now[i] - values.getFirst() : now[i];
      line.append(
          String.format(
              Locale.ROOT, series.get(i).name.endsWith("MiB") ? "%12.2f" : "%12.0f", shown));
    }
    say(line.toString());
  }

  private static long status(String label) {
    try (Stream<String> lines = Files.lines(Path.of("/proc/self/status"))) {
      return Long.parseLong(
          lines
              .filter(line -> line.startsWith(label))
              .findFirst()
              .orElseThrow()
              .replaceAll("\\D", ""));
    } catch (IOException e) {
      throw new RunFailedException("this benchmark needs Linux's /proc: " + e, e);
    }
  }

  private static long entries(String folder) {
    try (Stream<Path> all = Files.list(Path.of("/proc/self", folder))) {
      return all.count();
    } catch (IOException e) {
      throw new RunFailedException("this benchmark needs Linux's /proc: " + e, e);
    }
  }

  private void judge() {
    for (Series each : series) {
      sayFormatted(
          "%-10s %+7.2f after warm-up, of %.0f allowed", each.name, each.growth(), each.allowance);
    }
    List<String> grown =
        series.stream().filter(each -> each.growth() > each.allowance).map(Series::name).toList();
    if (!grown.isEmpty()) {
      throw new RunFailedException(
          "not flat over "
              + steps
              + " steps: "
              + String.join(", ", grown)
              + ". A short run may still be warming up");
    }
    say("Flat over " + steps + " steps");
  }
}
