package io.zero4j.benchmarks.calibration;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.RankOptions;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cluster.ProcessGroup;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.Main;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.UnitOfMeasure;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j bench collectives}. Its ranks start as those of {@code train} do. */
@Command(
    name = CollectivesBenchmark.NAME,
    description = "Bandwidth of each collective by size, and a cluster file fitted to it.",
    footer = {
      "  zero4j bench collectives --ranks 8 --max-size 256MiB",
      "  mpirun -np 16 zero4j bench collectives --output fit"
    })
public final class CollectivesBenchmark extends Benchmark {
  static final String NAME = "collectives";

  private static final Duration TIMEOUT = Duration.ofMinutes(10);
  private static final int SIZE_FACTOR = 4;

  @Mixin private RankOptions where = new RankOptions();

  @Option(
      names = "--type",
      paramLabel = "fp32|bf16|fp16",
      description = "Of the elements. Default: bf16 on GPUs, else fp32.")
  private @Nullable DataType type;

  @Option(
      names = "--min-size",
      paramLabel = "SIZE",
      description = "Of the whole array. Default: 1KiB.")
  private String minSize = "1KiB";

  @Option(
      names = "--max-size",
      paramLabel = "SIZE",
      description = "Default: 1GiB on GPUs, else 64MiB.")
  private @Nullable String maxSize;

  @Option(
      names = "--cluster",
      paramLabel = "NAME|FILE",
      description = "Gives the figures that are not fitted. Default: h100 or cpu.")
  private @Nullable String clusterName;

  @Override
  public Integer call() {
    Optional<LaunchEnvironment> launch =
        LaunchEnvironment.detect(System.getenv()).filter(each -> each.size() > 1);
    Hardware hardware = hardware(launch);
    if (hardware.ranks() < 2) {
      throw new BadInputException("collectives need at least 2 ranks: use --ranks or a launcher");
    }
    Cluster base =
        clusterName == null ? Cluster.standard(hardware.isGpu()) : Cluster.named(clusterName);
    if (base.isGpu() != hardware.isGpu()) {
      throw new BadInputException(
          "the cluster " + base.name() + " is not for " + hardware.device() + ": name another");
    }
    DataType elements =
        Objects.requireNonNullElse(type, hardware.isGpu() ? DataType.BF16 : DataType.FP32);
    List<Long> sizes = sizes(hardware, elements);
    Consumer<RankLocation> body = location -> measure(location, base, elements, sizes);
    if (launch.isPresent()) {
      try (ProcessGroup processGroup =
          ProcessGroup.join(launch.get(), hardware.backend(), TIMEOUT)) {
        try {
          body.accept(processGroup.location());
        } catch (RuntimeException cause) {
          throw processGroup.fail(cause);
        }
      }
    } else if (hardware.isGpu()) {
      return RankProcesses.run(
              Main.class, originalArguments(), hardware.ranks(), where.output(NAME), false)
          ? 0
          : Failure.RUN_FAILED;
    } else {
      CpuRanks.run(
          hardware.ranks(),
          TIMEOUT,
          location -> {
            body.accept(location);
            return true;
          });
    }
    return 0;
  }

  private Hardware hardware(Optional<LaunchEnvironment> launch) {
    OptionalInt asked = where.ranks();
    if (launch.isPresent()) {
      return Hardware.under(launch.get(), where.device(), asked, GpuBackend.find());
    }
    Hardware found =
        Hardware.choose(
            where.device(),
            asked,
            GpuBackend.find(),
            "1".equals(System.getenv(GpuBackend.SHARE_GPU)));
    return found.isGpu() ? found : new Hardware(asked.orElse(2), found.backend(), found.reason());
  }

  /** In bytes, each rounded up to whole elements for every rank. */
  private List<Long> sizes(Hardware hardware, DataType elements) {
    if (!List.of(DataType.FP32, DataType.BF16, DataType.FP16).contains(elements)) {
      throw new BadInputException("--type must be fp32, bf16 or fp16, not " + elements);
    }
    String most = Objects.requireNonNullElse(maxSize, hardware.isGpu() ? "1GiB" : "64MiB");
    double mostBytes = UnitOfMeasure.SIZE.parse("--max-size", most);
    long grain = (long) hardware.ranks() * elements.bytes();
    List<Long> sizes = new ArrayList<>();
    for (long size = Math.max(grain, (long) UnitOfMeasure.SIZE.parse("--min-size", minSize));
        size <= mostBytes;
        size *= SIZE_FACTOR) {
      sizes.add(Sizes.roundUp(size, grain));
    }
    if (sizes.size() < 2) {
      throw new BadInputException(
          "a fit needs two sizes: make --max-size at least " + SIZE_FACTOR + " times --min-size");
    }
    return sizes;
  }

  private void measure(RankLocation location, Cluster base, DataType elements, List<Long> sizes) {
    if (location.world().rank() > 0) {
      CollectiveTimer.sweep(location, elements, sizes, (_, _) -> {});
      return;
    }
    CollectiveResults results = new CollectiveResults(where.output(NAME), location, elements);
    CollectiveTimer.sweep(location, elements, sizes, results::add);
    say(results.fit(base));
  }
}
