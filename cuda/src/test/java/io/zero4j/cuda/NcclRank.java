package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.CommunicatorContract;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** One rank of {@link NcclTest}. */
final class NcclRank {
  static final String SURVIVED = "closed after losing the peer";
  static final int DIED = 17;

  private static final Duration TIMEOUT = Duration.ofSeconds(20);

  /** A kernel node's label holds its name and then its launch, with Graphviz's escapes. */
  private static final Pattern NCCL_GRID =
      Pattern.compile("nccl[^<\\n]*(?:\\\\?<){3}\\\\?\\{?(\\d+)");

  private NcclRank() {}

  public static void main(String[] arguments) throws Exception {
    Path folder = Path.of(arguments[0]);
    int rank = Integer.parseInt(arguments[1]);
    GpuBackend backend = GpuBackend.find().orElseThrow();
    Device device =
        backend.open(new GpuBackend.Options(rank, false, TIMEOUT, Map.of("NCCL_DEBUG", "WARN")));
    if (rank == 0) {
      Files.move(
          Files.write(folder.resolve("draft"), backend.newJobId(device)), folder.resolve("id"));
    }
    try (RankLocation location =
            new RankLocation(
                device, backend.connect(device, await(folder.resolve("id")), rank, 2), 2);
        Bench bench = new Bench(device)) {
      CommunicatorContract.check(location);
      System.out.println("kept the contract with " + location.world().settings());
      assertThat(location.world().settings())
          .containsKey("nccl_version")
          .containsEntry("NCCL_LAUNCH_ORDER_IMPLICIT", "1");
      assertThat(location.world().split(1, 1, 1)).isInstanceOf(SilentCommunicator.class);
      try (Communicator one = location.world().split(2, 1, 1);
          Communicator two = location.world().split(2, 1, 2)) {
        budgetsSetTheGrids(device, bench, one, two);
      }
      loseThePeer(location, bench, folder);
    }
    System.out.println(SURVIVED);
  }

  /** Captures as a step does: two communicators on streams of their own, over registered memory. */
  private static void budgetsSetTheGrids(
      Device device, Bench bench, Communicator one, Communicator two) {
    int share = 1 << 21;
    Buffer memory = bench.allocate(Placement.COLLECTIVE, DataType.FP32, 4L * share);
    assertThat(one.register(memory)).isTrue();
    assertThat(two.register(memory)).isTrue();
    assertThat(two.settings()).containsEntry("max_ctas", "2");
    Buffer gathered = memory.slice(0, 2L * share);
    Buffer reduced = memory.slice(2L * share, 2L * share);
    long mine = (long) one.rank() * share;
    bench.run(
        new Copy(bench.floats(DataType.FP32, one.rank() + 1), gathered.slice(mine, 1)),
        new Copy(bench.floats(DataType.FP32, one.rank() + 1), reduced.slice(0, 1)),
        new Copy(bench.floats(DataType.FP32, one.rank() + 1), reduced.slice(share, 1)));
    Stream origin = bench.stream();
    try (Stream side = device.newStream("side", true);
        Event fork = device.newEvent();
        Event join = device.newEvent();
        Graph graph =
            device.instantiate(
                origin,
                List.of(
                    new Command.Signal(origin, fork),
                    new Command.Await(side, fork),
                    new Command.Run(
                        side,
                        new Collective(
                            one,
                            "gather",
                            Transfer.allGather(gathered.slice(mine, share), gathered))),
                    new Command.Run(
                        origin,
                        new Collective(
                            two,
                            "reduce",
                            Transfer.reduceScatter(reduced, reduced.slice(mine, share)))),
                    new Command.Signal(side, join),
                    new Command.Await(origin, join)))) {
      graph.launch();
      assertThat(bench.read(gathered.slice(0, 1))).containsExactly(1);
      assertThat(bench.read(gathered.slice(share, 1))).containsExactly(2);
      assertThat(bench.read(reduced.slice(mine, 1))).containsExactly(3);
      String text = graph.describe().orElseThrow();
      assertThat(NCCL_GRID.matcher(text).results().map(node -> node.group(1)))
          .as(text)
          .containsExactly("1", "2");
    }
  }

  /** Rank 1 dies while rank 0 holds a graph that refers to their communicator. */
  private static void loseThePeer(RankLocation location, Bench bench, Path folder)
      throws Exception {
    Op sum =
        new Collective(
            location.world(), "sum", Transfer.allReduce(bench.zeros(DataType.FP32, 1024)));
    try (Graph graph =
        location
            .device()
            .instantiate(bench.stream(), List.of(new Command.Run(bench.stream(), sum)))) {
      if (location.world().rank() == 1) {
        await(folder.resolve("die"));
        Runtime.getRuntime().halt(DIED);
      }
      Files.createFile(folder.resolve("die"));
      Throwable first =
          catchThrowable(
              () -> {
                graph.launch();
                bench.stream().synchronize();
              });
      System.out.println("lost the peer: " + first);
      assertThat(first).isInstanceOf(RunFailedException.class).hasMessageContaining("another rank");
      assertThatThrownBy(bench.stream()::synchronize).hasMessage(first.getMessage());
    }
  }

  private static byte[] await(Path file) throws IOException, InterruptedException {
    long start = System.nanoTime();
    while (!Files.exists(file) && System.nanoTime() - start < TIMEOUT.toNanos()) {
      Thread.sleep(20);
    }
    return Files.readAllBytes(file);
  }
}
