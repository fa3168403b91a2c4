package io.zero4j.benchmarks;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.offload.disk.DiskSettings;
import io.zero4j.offload.disk.SwapFile;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.store.Gaussian;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** A step on disk, beside the time that plain sequential I/O takes over as many bytes. */
@Command(
    name = "nvme",
    description = "A step with all state on disk, beside the disk's sequential bandwidth.",
    footer = {"  zero4j bench nvme --path /mnt/nvme"})
final class NvmeBenchmark extends Benchmark {
  private static final int ROUNDS = 3;
  private static final long BUFFER_BYTES = 128L << 20;
  private static final DiskSettings DEEP_QUEUE =
      new DiskSettings(1 << 20, 16, Duration.ofMinutes(10));

  @Mixin private BenchDevice where = new BenchDevice();

  @Option(
      names = "--path",
      paramLabel = "DIR",
      description = "A folder on the disk. Default: the working folder.")
  private Path folder = Path.of(".");

  @Option(
      names = "--parameters",
      paramLabel = "N",
      description = "Each takes 24 bytes of disk. Default: ${DEFAULT-VALUE}.")
  private long parameters = 1L << 26;

  @Override
  public Integer call() {
    ZeroConfig.Builder config =
        ZeroConfig.builder().set("zero_optimization.offload_param.max_in_cpu", 0);
    for (String section : List.of("optimizer", "param")) {
      config.set("zero_optimization.offload_" + section + ".device", "nvme");
      config.set("zero_optimization.offload_" + section + ".nvme_path", folder.toString());
    }
    try (Device device = where.open();
        IdleModel model = new IdleModel(device, parameters, config);
        MemoryArena arena = new MemoryArena();
        SwapFile file = new SwapFile(folder, DEEP_QUEUE)) {
      Buffer memory = arena.reservePages(Placement.PINNED, Category.BUFFERS, BUFFER_BYTES);
      List<Buffer> ranges = new ArrayList<>();
      while (ranges.size() * BUFFER_BYTES < 8 * parameters) {
        ranges.add(file.reserve(DataType.UINT8, BUFFER_BYTES));
      }
      arena.commit(device);
      file.open();
      try (Workers workers = new Workers(Runtime.getRuntime().availableProcessors())) {
        new Gaussian.Fill(new Gaussian(0, 1, 1), 0, memory.as(DataType.FP32)).run(workers);
      }
      double[] seconds =
          Stopwatch.alternate(
              ROUNDS,
              () -> ranges.forEach(range -> file.write(memory, range).run()),
              () -> ranges.forEach(range -> file.read(range, memory).run()),
              model::step);
      report(device, ranges.size() * BUFFER_BYTES, seconds, model);
    }
    return 0;
  }

  private void report(Device device, long plainBytes, double[] seconds, IdleModel model) {
    long read = -counted("rchar");
    long written = -counted("wchar");
    model.step();
    read += counted("rchar");
    written += counted("wchar");
    double writeRate = (double) plainBytes / seconds[0];
    double readRate = (double) plainBytes / seconds[1];
    double plainSeconds = (double) read / readRate + (double) written / writeRate;
    sayFormatted(
        """
            On %s, %,d parameters in %s:
              sequential read   %6.2f GB/s
              sequential write  %6.2f GB/s
              a step reads %s and writes %s, which at those rates takes %.0f ms
              a step takes %.0f ms: %.0f%% of the disk's bandwidth
            """,
        device.description(),
        parameters,
        folder,
        readRate / 1e9,
        writeRate / 1e9,
        Sizes.format(read),
        Sizes.format(written),
        1e3 * plainSeconds,
        1e3 * seconds[2],
        100 * plainSeconds / seconds[2]);
  }

  /** The kernel's count of the bytes that this process has read or written. */
  private static long counted(String name) {
    try {
      return Files.readAllLines(Path.of("/proc/self/io")).stream()
          .filter(line -> line.startsWith(name))
          .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")))
          .sum();
    } catch (IOException e) {
      throw new RunFailedException("cannot read the kernel's count of I/O: " + e.getMessage(), e);
    }
  }
}
