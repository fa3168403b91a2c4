package io.zero4j.benchmarks.model;

import io.zero4j.benchmarks.Stopwatch;
import io.zero4j.benchmarks.report.Machine;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.benchmarks.report.Spread;
import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cluster.Launch;
import io.zero4j.runtime.cluster.Member;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.Main;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.output.JsonText;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.cluster.Measure;
import io.zero4j.trainer.plan.time.Call;
import io.zero4j.trainer.plan.time.Fitting;
import io.zero4j.trainer.plan.time.Network;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/** {@code zero4j bench collectives}. Its ranks start as those of {@code train} do. */
@Command(
    name = "collectives",
    description = "Bandwidth of each collective by size, and a cluster file fitted to it.")
public final class CollectivesBenchmark implements Callable<Integer> {
  private static final Duration TIMEOUT = Duration.ofMinutes(10);
  private static final List<Transfer.Kind> KINDS =
      List.of(
          Transfer.Kind.ALL_GATHER,
          Transfer.Kind.REDUCE_SCATTER,
          Transfer.Kind.ALL_REDUCE,
          Transfer.Kind.ALL_TO_ALL);
  private static final int SIZE_FACTOR = 4;
  private static final int ROUNDS = 9;
  private static final long BYTES_PER_ROUND = 4 << 20;
  private static final int MOST_CALLS_PER_ROUND = 10;

  @Option(
      names = "--ranks",
      paramLabel = "N",
      description = "By default the launcher's, one for each GPU, or 2.")
  private @Nullable Integer ranks;

  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "auto takes CUDA where there is a GPU.")
  private Job.DeviceChoice device = Job.DeviceChoice.AUTO;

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

  @Option(names = "--output", paramLabel = "DIR", description = "Default: runs/collectives.")
  private Path output = Path.of("runs", "collectives");

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    Optional<Launch> launch = Launch.detect(System.getenv()).filter(each -> each.size() > 1);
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
    Consumer<Site> body = sweep(base, elements, sizes(hardware, elements));
    if (launch.isPresent()) {
      try (Member member = Member.join(launch.get(), hardware.backend(), TIMEOUT)) {
        try {
          body.accept(member.site());
        } catch (RuntimeException cause) {
          throw member.fail(cause);
        }
      }
    } else if (hardware.isGpu()) {
      List<String> words = spec.root().commandLine().getParseResult().originalArgs();
      return RankProcesses.run(Main.class, words, hardware.ranks(), output, false)
          ? 0
          : Failure.RUN_FAILED;
    } else {
      CpuRanks.run(
          hardware.ranks(),
          TIMEOUT,
          site -> {
            body.accept(site);
            return true;
          });
    }
    return 0;
  }

  private Hardware hardware(Optional<Launch> launch) {
    OptionalInt asked = ranks == null ? OptionalInt.empty() : OptionalInt.of(ranks);
    if (launch.isPresent()) {
      return Hardware.under(launch.get(), device, asked, GpuBackend.find());
    }
    Hardware found =
        Hardware.choose(
            device, asked, GpuBackend.find(), "1".equals(System.getenv(GpuBackend.SHARE_GPU)));
    return found.isGpu() ? found : new Hardware(asked.orElse(2), found.backend(), found.reason());
  }

  /** In bytes, each rounded up to whole elements for every rank. */
  private List<Long> sizes(Hardware hardware, DataType elements) {
    if (!List.of(DataType.FP32, DataType.BF16, DataType.FP16).contains(elements)) {
      throw new BadInputException("--type must be fp32, bf16 or fp16, not " + elements);
    }
    String most = Objects.requireNonNullElse(maxSize, hardware.isGpu() ? "1GiB" : "64MiB");
    double mostBytes = Measure.SIZE.parse("--max-size", most);
    long grain = (long) hardware.ranks() * elements.bytes();
    List<Long> sizes = new ArrayList<>();
    for (long size = Math.max(grain, (long) Measure.SIZE.parse("--min-size", minSize));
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

  private Consumer<Site> sweep(Cluster base, DataType elements, List<Long> sizes) {
    return site -> {
      Optional<Sheet> sheet =
          site.world().rank() == 0 ? Optional.of(new Sheet(site, elements)) : Optional.empty();
      site.world().connectPairs();
      try (MemoryArena arena = new MemoryArena();
          Stream stream = site.device().newStream("collectives", true)) {
        long most = sizes.getLast() / elements.bytes();
        Buffer send = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, elements, most);
        Buffer receive = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, elements, most);
        arena.commit(site.device());
        for (Transfer.Kind kind : KINDS) {
          // The largest first, which also gives the JIT its work.
          for (long size : sizes.reversed()) {
            long count = size / elements.bytes();
            Transfer transfer =
                transfer(kind, send.slice(0, count), receive.slice(0, count), site.world());
            Spread seconds = time(stream, new Collective(site.world(), "benchmark", transfer));
            sheet.ifPresent(own -> own.add(new Call(kind, size, site.world().group()), seconds));
          }
        }
      }
      sheet.ifPresent(
          own -> own.finish(base.with(Figure.DEVICES_PER_NODE, site.ranksPerNode()), site));
    };
  }

  /** A transfer of {@code whole}: in place as the engine calls them, but for the all-to-all. */
  public static Transfer transfer(
      Transfer.Kind kind, Buffer whole, Buffer other, Communicator world) {
    long share = whole.elements() / world.size();
    Buffer own = whole.slice(share * world.rank(), share);
    return switch (kind) {
      case ALL_GATHER -> Transfer.allGather(own, whole);
      case REDUCE_SCATTER -> Transfer.reduceScatter(whole, own);
      case ALL_REDUCE -> Transfer.allReduce(whole);
      case ALL_TO_ALL -> Transfer.allToAll(whole, other);
      case BROADCAST -> Transfer.broadcast(whole, 0);
    };
  }

  private static Spread time(Stream stream, Collective collective) {
    int calls = Math.clamp(BYTES_PER_ROUND / collective.bytes(), 1, MOST_CALLS_PER_ROUND);
    double[] rounds = Stopwatch.times(ROUNDS, Stopwatch.repeating(stream, collective, calls))[0];
    return Spread.of(Arrays.stream(rounds).map(seconds -> seconds / calls).toArray());
  }

  /** What rank 0 writes down. */
  private final class Sheet {
    private final Results results;
    private final List<Fitting.Timed> timings = new ArrayList<>();

    Sheet(Site site, DataType elements) {
      results =
          new Results(
              output,
              "collectives",
              Map.of(
                  "device_name", site.device().description(),
                  "ranks", site.world().size(),
                  "ranks_per_node", site.ranksPerNode(),
                  "type", elements.toString()));
    }

    void add(Call call, Spread seconds) {
      Map<String, Object> row = new LinkedHashMap<>();
      row.put("collective", call.kind().toString());
      row.put("bytes", call.bytes());
      seconds.addTo(row, "us", 1e6);
      row.put("algorithm_gb_per_second", call.bytes() / seconds.median() / 1e9);
      row.put("bus_gb_per_second", call.busBytes() / seconds.median() / 1e9);
      results.add(row);
      timings.add(new Fitting.Timed(call, seconds.median()));
    }

    void finish(Cluster base, Site site) {
      Cluster fitted = Fitting.links(new Network(base, site.ranksPerNode()), timings);
      JsonText.save(output.resolve("cluster.json"), fitted.json());
      Network network = new Network(fitted, site.ranksPerNode());
      Table table =
          new Table("Collective", "size", "time", "algorithm GB/s", "bus GB/s", "fitted time");
      timings.sort(
          Comparator.comparing((Fitting.Timed each) -> each.call().kind())
              .thenComparing(each -> each.call().bytes()));
      for (Fitting.Timed timed : timings) {
        Call call = timed.call();
        table.row(
            call.kind(),
            Sizes.format(call.bytes()),
            Table.millis(timed.seconds()),
            String.format(Locale.ROOT, "%.3f", call.bytes() / timed.seconds() / 1e9),
            String.format(Locale.ROOT, "%.3f", call.busBytes() / timed.seconds() / 1e9),
            Table.millis(network.seconds(call, Network.Limits.NONE)));
      }
      PrintWriter out = spec.commandLine().getOut();
      out.println(
          site.world().size()
              + " ranks on "
              + site.device().description()
              + ", at a load of "
              + Machine.load());
      out.print(table);
      out.println("The rows and the fitted cluster.json are in " + output);
      out.flush();
    }
  }
}
