package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.RankLocation;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** What every communicator must do. Each rank of a world of at least 2 calls {@link #check}. */
public final class CommunicatorContract {
  private static final int SLICE = 7;

  private CommunicatorContract() {}

  public static void check(RankLocation location) {
    Communicator world = location.world();
    try (Bench bench = new Bench(location.device())) {
      for (DataType type : List.of(DataType.FP32, DataType.BF16, DataType.FP16)) {
        inPlace(bench, world, type);
      }
      groupedAndOutOfPlace(bench, world);
      try (Communicator copy = world.split(world.size(), 1, 2)) {
        replayed(location.device(), bench, copy);
        allToAll(location.device(), bench, copy);
      }
      if (world.size() == 4) {
        try (Communicator strided = world.split(2, 2, Communicator.NO_BUDGET)) {
          Buffer rank = bench.floats(DataType.FP32, world.rank());
          bench.run(new Collective(strided, "sum", Transfer.allReduce(rank)));
          assertThat(bench.read(rank)).containsExactly(world.rank() % 2 == 0 ? 2 : 4);
        }
      }
    }
    assertThat(location.share("é".repeat(world.rank())))
        .isEqualTo(IntStream.range(0, world.size()).mapToObj("é"::repeat).toList());
    assertThat(location.firstDifference(List.of("same"))).isEmpty();
    assertThat(location.firstDifference(List.of("same", "stage " + world.rank())))
        .contains("rank 0 has stage 0 where rank 1 has stage 1");
  }

  /** Element i of rank r is i + r. */
  private static Buffer ramp(Bench bench, Communicator world, DataType type) {
    float[] values = new float[SLICE * world.size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = i + world.rank();
    }
    return bench.floats(type, values);
  }

  private static double[] sums(Communicator world) {
    int size = world.size();
    return IntStream.range(0, SLICE * size)
        .mapToDouble(i -> i * size + size * (size - 1) / 2.0)
        .toArray();
  }

  private static void inPlace(Bench bench, Communicator world, DataType type) {
    Buffer whole = ramp(bench, world, type);
    Buffer mine = whole.slice((long) world.rank() * SLICE, SLICE);
    bench.run(
        new Collective(world, "scatter", Transfer.reduceScatter(whole, mine)),
        new Collective(world, "gather", Transfer.allGather(mine, whole)));
    assertThat(bench.read(whole)).containsExactly(sums(world));
  }

  private static void groupedAndOutOfPlace(Bench bench, Communicator world) {
    Buffer summed = ramp(bench, world, DataType.FP32);
    Buffer slice = bench.zeros(DataType.FP32, SLICE);
    Buffer ranks = bench.zeros(DataType.INT32, world.size());
    Buffer told = bench.doubles(world.rank() + 0.1);
    bench.run(
        new Collective(
            world,
            "group",
            List.of(
                Transfer.allReduce(summed),
                    Transfer.reduceScatter(ramp(bench, world, DataType.FP32), slice),
                Transfer.allGather(bench.ints(world.rank()), ranks), Transfer.broadcast(told, 1))));
    assertThat(bench.read(summed)).containsExactly(sums(world));
    assertThat(bench.read(slice))
        .containsExactly(
            Arrays.copyOfRange(sums(world), world.rank() * SLICE, (world.rank() + 1) * SLICE));
    assertThat(bench.read(ranks))
        .containsExactly(IntStream.range(0, world.size()).asDoubleStream().toArray());
    assertThat(bench.read(told)).containsExactly(1.1);
  }

  /** Captured at its first use, which needs the pairs to be connected beforehand. */
  private static void allToAll(Device device, Bench bench, Communicator world) {
    int elements = SLICE * world.size();
    Buffer sent =
        bench.ints(IntStream.range(0, elements).map(i -> 1000 * world.rank() + i).toArray());
    Buffer received = bench.zeros(DataType.INT32, elements);
    Transfer bytes = Transfer.allToAll(sent.as(DataType.UINT8), received.as(DataType.UINT8));
    world.connectPairs();
    Command swap = new Command.Run(bench.stream(), new Collective(world, "swap", bytes));
    try (Graph graph = device.instantiate(bench.stream(), List.of(swap))) {
      graph.launch();
      assertThat(bench.read(received))
          .containsExactly(
              IntStream.range(0, elements)
                  .mapToDouble(i -> 1000 * (i / SLICE) + SLICE * world.rank() + i % SLICE)
                  .toArray());
    }
  }

  private static void replayed(Device device, Bench bench, Communicator world) {
    Buffer value = bench.floats(DataType.FP32, 1);
    Command sum =
        new Command.Run(bench.stream(), new Collective(world, "sum", Transfer.allReduce(value)));
    try (Graph graph = device.instantiate(bench.stream(), List.of(sum))) {
      graph.launch();
      graph.launch();
      assertThat(bench.read(value)).containsExactly(world.size() * world.size());
    }
  }
}
