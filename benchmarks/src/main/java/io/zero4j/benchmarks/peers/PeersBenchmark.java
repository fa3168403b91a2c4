package io.zero4j.benchmarks.peers;

import io.zero4j.benchmarks.BenchDevice;
import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Device;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code zero4j bench peers}. */
@Command(
    name = "peers",
    description =
        "zero4j beside the fastest of PyTorch's variants, or beside another zero4j, in turns on the same card.",
    footer = {
      "  zero4j bench peers 1.5b llama --rounds 1",
      "  zero4j bench peers 124m-b1 --variants graph",
      "  zero4j bench peers 124m-b32 --baseline old/bin/zero4j",
      "  zero4j bench peers cpu --python env/bin/python"
    })
public final class PeersBenchmark extends Benchmark {
  @Parameters(
      paramLabel = "ROW",
      description =
          "1.5b, 124m-b32, 124m-b1, llama, offloaded, two-ranks; and, only if named, llama-8b with LoRA, llama-8b-nf4, fp8-1b, fp8-3b, fp8-8b, packed, experts, cpu, or the DL4J networks resnet50, mlp and lstm.")
  private List<String> names = new ArrayList<>();

  @Option(
      names = "--variants",
      paramLabel = "NAME",
      split = ",",
      description =
          "eager or compiled, under FSDP2; unsharded, compiled without it; graph, that as one CUDA graph. By default, all that can run the row.")
  private List<Variant> variants = new ArrayList<>();

  @Option(
      names = "--baseline",
      paramLabel = "PATH",
      description =
          "The launcher of another zero4j, to time too. PyTorch then runs only the --variants that are named.")
  private @Nullable Path baseline;

  @Option(
      names = "--steps",
      paramLabel = "N",
      description = "The steps that each run times. Default: from 4 to 50, by row.")
  private @Nullable Integer steps;

  @Option(
      names = "--python",
      paramLabel = "PATH",
      description =
          "A Python with PyTorch, Transformers for llama and experts, and PEFT for llama-8b.")
  private String python = "python3";

  @Option(
      names = "--examples",
      paramLabel = "CLASSPATH",
      description =
          "examples/java and its libraries, for the DL4J networks. Default: where mvn compile puts them.")
  private String examples = "examples/java/target/classes:examples/java/target/dependency/*";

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
      description = "Where the jobs, logs, figures and compiled kernels go. Default: runs/peers.")
  private Path output = Path.of("runs", "peers");

  /** A job, with what runs it and how it stands. */
  private record Row(
      PeerJob peerJob,
      OurRuns zero4j,
      PyTorchRuns pytorch,
      List<Variant> variants,
      PeerResults peerResults) {}

  /** A run that has the machine to itself. */
  @FunctionalInterface
  private interface Turn {
    Timing take() throws IOException, InterruptedException;
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    List<PeerJob> peerJobs = peerJobs();
    if (peerJobs.stream().anyMatch(PeerJob::onGpu)) {
      try (Device device = BenchDevice.open(Job.DeviceChoice.CUDA)) {
        say(
            "On "
                + device.description()
                + ". Memory is one rank's reservation, without its CUDA context.");
      }
    }
    Results results = new Results(output, "peers", Map.of("command", originalArguments()));
    Path cache = Results.makeFolder(output.resolve("inductor"));
    List<Row> rows = new ArrayList<>();
    for (PeerJob peerJob : peerJobs) {
      Path folder = output.resolve(peerJob.name());
      OurRuns zero4j =
          peerJob.kind() == PeerJob.Kind.DL4J
              ? new FitRuns(peerJob, folder, examples)
              : new Zero4jRuns(peerJob, folder);
      rows.add(
          new Row(
              peerJob,
              zero4j,
              new PyTorchRuns(peerJob, zero4j.modelConfig(), folder, python, cache),
              variantsOf(peerJob),
              new PeerResults(peerJob, zero4j.workload(), peakTeraflops)));
    }
    for (int round = 1; round <= rounds; round++) {
      runRound(round, rows, cache, results);
    }
    return rows.stream().anyMatch(row -> row.peerResults.hasFailures()) ? 1 : 0;
  }

  private List<PeerJob> peerJobs() {
    if (rounds < 1 || !(peakTeraflops > 0) || (steps != null && steps < 1)) {
      throw new BadInputException("--rounds, --steps and --peak-tflops must be positive");
    }
    if (baseline != null && !(Files.isRegularFile(baseline) && Files.isExecutable(baseline))) {
      throw new BadInputException(
          "--baseline " + baseline + " is no program: name a bundle's bin/zero4j");
    }
    List<PeerJob> peerJobs =
        names.isEmpty()
            ? PeerJob.ALL.stream().filter(PeerJob::runsByDefault).toList()
            : names.stream().distinct().map(PeersBenchmark::named).toList();
    for (PeerJob peerJob : peerJobs) {
      if (baseline == null && peerJob.feature().isEmpty() && variantsOf(peerJob).isEmpty()) {
        throw new BadInputException(
            "none of --variants %s can run the row %s: add %s, or name other rows"
                .formatted(
                    variants,
                    peerJob.name(),
                    Stream.of(Variant.values())
                        .filter(each -> each.canRun(peerJob))
                        .findFirst()
                        .orElseThrow()));
      }
    }
    return peerJobs.stream()
        .map(peerJob -> steps == null ? peerJob : peerJob.withTimedSteps(steps))
        .toList();
  }

  private List<Variant> variantsOf(PeerJob peerJob) {
    List<Variant> asked =
        variants.isEmpty() && baseline == null ? List.of(Variant.values()) : variants;
    return asked.stream().distinct().filter(variant -> variant.canRun(peerJob)).toList();
  }

  private static PeerJob named(String name) {
    return PeerJob.ALL.stream()
        .filter(peerJob -> peerJob.name().equals(name))
        .findFirst()
        .orElseThrow(
            () ->
                new BadInputException(
                    "there is no row "
                        + name
                        + ": choose from "
                        + PeerJob.ALL.stream().map(PeerJob::name).toList()));
  }

  /** All of the peer's processes start and compile together. Then they take turns with ours. */
  private void runRound(int round, List<Row> rows, Path cache, Results results)
      throws IOException, InterruptedException {
    try (Closer processes = new Closer()) {
      Map<Row, List<Turn>> turns = new LinkedHashMap<>();
      List<LoggedRun> waiting = new ArrayList<>();
      for (Row row : rows) {
        List<Turn> ofRow = new ArrayList<>(List.of(row.zero4j::ours));
        if (row.zero4j instanceof Zero4jRuns jobs && row.peerJob.feature().isPresent()) {
          ofRow.add(jobs::withoutFeature);
        }
        Path launcher = baseline;
        if (launcher != null) {
          ofRow.add(() -> row.zero4j.baseline(launcher));
        }
        for (Variant variant : row.variants) {
          LoggedRun run = row.pytorch.prepare(variant);
          processes.add(run::close);
          waiting.add(run);
          ofRow.add(() -> PyTorchRuns.time(variant, run));
        }
        // A card slows as it warms, so nobody is always first.
        turns.put(row, round % 2 == 1 ? ofRow : ofRow.reversed());
      }
      if (round == 1) {
        precompile(rows, cache, processes);
      }
      for (LoggedRun run : waiting) {
        PyTorchRuns.awaitIdle(run);
      }
      for (Map.Entry<Row, List<Turn>> entry : turns.entrySet()) {
        Row row = entry.getKey();
        for (Turn turn : entry.getValue()) {
          try {
            Timing timing = turn.take();
            row.peerResults.add(timing);
            results.add(timing.columns(row.peerJob, round));
          } catch (RunFailedException failure) {
            row.peerResults.addFailure(String.valueOf(failure.getMessage()));
          }
        }
        say(round == rounds ? row.peerResults.table() : row.peerJob.name() + ": round " + round);
      }
    }
  }

  private void precompile(List<Row> rows, Path cache, Closer processes)
      throws IOException, InterruptedException {
    long started = System.nanoTime();
    Map<List<Object>, LoggedRun> runs = new LinkedHashMap<>();
    for (Row row : rows) {
      for (Variant variant : row.variants) {
        List<Object> code =
            List.of(
                row.zero4j.modelConfig(),
                row.peerJob.batch(),
                variant.compiledAs().flags(row.peerJob));
        if (variant != Variant.EAGER && !runs.containsKey(code)) {
          LoggedRun run = row.pytorch.precompile(variant.compiledAs());
          processes.add(run::close);
          runs.put(code, run);
        }
      }
    }
    for (LoggedRun run : runs.values()) {
      try {
        run.await();
      } catch (RunFailedException failure) {
        say(failure.getMessage() + ". That variant will compile in its own turn.");
      }
    }
    if (!runs.isEmpty()) {
      PyTorchRuns.forgetTuning(cache);
      sayFormatted("PyTorch compiled for %.0f s.", (System.nanoTime() - started) / 1e9);
    }
  }
}
