package io.zero4j.benchmarks;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.checkpoint.DirectFile;
import io.zero4j.sharding.checkpoint.StagingFolder;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.job.RankTrainer;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Hardware;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/**
 * A save costs training its snapshot, and whatever the write beside it slows the steps by. The
 * write's yardstick is the same disk taking as many bytes with no checksums and no training.
 */
@Command(
    name = "save",
    description = "How long a checkpoint stalls training, and how fast it is written.",
    footer = {"  zero4j bench save --model gpt2-124m --folder /mnt/shared"})
final class SaveBenchmark extends Benchmark {
  private static final int WARM_UP_STEPS = 4;
  private static final int TIMED_STEPS = 5;
  private static final long RAW_BYTES = 256 << 20;

  @Option(
      names = "--model",
      paramLabel = "PRESET",
      description = "A model.preset. Default: ${DEFAULT-VALUE}.")
  private String model = "gpt2-774m";

  @Option(
      names = "--batch",
      paramLabel = "N",
      description = "Sequences in a step. Default: ${DEFAULT-VALUE}.")
  private int batch = 8;

  @Option(
      names = "--length",
      paramLabel = "T",
      description = "Tokens in a sequence. Default: ${DEFAULT-VALUE}.")
  private int length = 1024;

  @Option(
      names = "--saves",
      paramLabel = "N",
      description = "Checkpoints to time. Default: ${DEFAULT-VALUE}.")
  private int saves = 2;

  @Option(
      names = "--folder",
      paramLabel = "DIR",
      description = "On the disk to measure. Default: the working folder.")
  private Path folder = Path.of("");

  @Mixin private BenchDevice where = new BenchDevice();

  @Override
  public Integer call() {
    if (!Files.isDirectory(folder) || saves < 1) {
      throw new BadInputException("--folder must be a folder, and --saves at least 1");
    }
    where.withLocation(this::job, this::measure);
    return 0;
  }

  private TrainingJob job(Hardware hardware) {
    ZeroConfig config =
        ZeroConfig.builder()
            .stage(3)
            .precision(hardware.isGpu() ? DataType.BF16 : DataType.FP32)
            .optimizer("AdamW", 1e-4)
            .set("model.preset", model)
            .set("data.format", "random")
            .set("data.sequence_length", length)
            .set("train.steps", 1)
            .set("train_micro_batch_size_per_gpu", batch)
            .build();
    return TrainingJob.of(config, 1, hardware.isGpu());
  }

  private void measure(TrainingJob job, RankLocation location) {
    try (Corpus data = job.openData();
        RankTrainer trainer = new RankTrainer(job, location, data.samples())) {
      long window = trainer.engine().checkpoints().reserve();
      IntStream.range(0, WARM_UP_STEPS).forEach(_ -> trainer.step());
      double step =
          Stopwatch.median(
              IntStream.range(0, TIMED_STEPS)
                  .mapToDouble(_ -> trainer.step().millis() / 1e3)
                  .toArray());
      sayFormatted(
          "%s on %s: %.1f ms a step, and %s for snapshots",
          model, location.device().description(), 1e3 * step, Sizes.format(window));
      for (int save = 0; save < saves; save++) {
        Path scratch = Files.createTempDirectory(folder.toAbsolutePath(), "zero4j-bench-");
        try {
          measureOne(trainer, step, scratch);
        } finally {
          if (Files.exists(scratch)) {
            StagingFolder.remove(scratch);
          }
        }
      }
    } catch (IOException e) {
      throw new RunFailedException("cannot write to " + folder.toAbsolutePath() + ": " + e, e);
    }
  }

  private void measureOne(RankTrainer trainer, double stepSeconds, Path target) throws IOException {
    CompletableFuture<Long> whole = new CompletableFuture<>();
    long start = System.nanoTime();
    trainer.engine().checkpoints().save(target, Map.of(), () -> whole.complete(System.nanoTime()));
    long copied = System.nanoTime();
    int steps = 0;
    for (; !whole.isDone(); steps++) {
      trainer.step();
      trainer.engine().checkpoints().check();
    }
    double lost =
        Math.max((double) (copied - start), System.nanoTime() - start - 1e9 * steps * stepSeconds)
            / 1e9;
    trainer.engine().awaitSave();
    double write = (whole.join() - copied) / 1e9;
    long bytes = 0;
    for (Path file : StagingFolder.list(target, "*")) {
      bytes += Files.size(file);
      Files.delete(file);
    }
    double raw = rawSeconds(target.resolve("raw"), bytes);
    sayFormatted(
        "  %s: snapshot %.3f s; training lost %.3f s in all, %.1f%% of the write's %.2f s; %.2f GB/s, %.0f%% of the disk's %.2f GB/s",
        Sizes.format(bytes),
        (copied - start) / 1e9,
        lost,
        100 * lost / write,
        write,
        bytes / write / 1e9,
        100 * raw / write,
        bytes / raw / 1e9);
  }

  private static double rawSeconds(Path path, long bytes) throws IOException {
    try (Arena arena = Arena.ofShared();
        DirectFile file = new DirectFile(path, bytes)) {
      MemorySegment noise = arena.allocate(RAW_BYTES, Allocator.PAGE_BYTES);
      for (long i = 0; i < RAW_BYTES / Long.BYTES; i++) {
        noise.setAtIndex(ValueLayout.JAVA_LONG, i, CounterRng.bits(1, i));
      }
      long start = System.nanoTime();
      for (long at = 0; at < bytes; at += RAW_BYTES) {
        file.write(
            noise.asSlice(0, Math.min(RAW_BYTES, Sizes.roundUp(bytes - at, Allocator.PAGE_BYTES))),
            at,
            () -> {});
      }
      file.finish();
      return (System.nanoTime() - start) / 1e9;
    }
  }
}
