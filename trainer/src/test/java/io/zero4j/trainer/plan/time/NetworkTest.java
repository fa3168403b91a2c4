package io.zero4j.trainer.plan.time;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.time.Network.Algorithm;
import io.zero4j.trainer.plan.time.Network.Limits;
import io.zero4j.trainer.plan.time.Network.Protocol;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class NetworkTest {
  private static final long GB = 1_000_000_000;
  private static final Cluster CLUSTER =
      Cluster.named("h100")
          .with(Figure.INSIDE_BANDWIDTH, 100e9)
          .with(Figure.BETWEEN_BANDWIDTH, 5e9);
  private static final Network NETWORK = new Network(CLUSTER, 8);
  private static final Limits RING =
      new Limits(Optional.of(Algorithm.RING), Optional.of(Protocol.SIMPLE), 0);

  private static CollectiveShape call(Transfer.Kind kind, long bytes, int ranks) {
    return new CollectiveShape(kind, bytes, Group.world(0, ranks));
  }

  @ParameterizedTest
  @CsvSource({"LL, 1e-6, 0.5", "LL128, 2e-6, 0.95", "SIMPLE, 6e-6, 1"})
  void aRingCostsItsHopsAndItsBytes(Protocol protocol, double hop, double share) {
    Limits limits = new Limits(Optional.of(Algorithm.RING), Optional.of(protocol), 0);
    double once = 7 * hop + 0.01 * 7 / 8 / share;
    assertThat(NETWORK.seconds(call(Transfer.Kind.ALL_GATHER, GB, 8), limits))
        .isCloseTo(once, within(1e-12));
    assertThat(NETWORK.seconds(call(Transfer.Kind.ALL_REDUCE, GB, 8), limits))
        .isCloseTo(2 * once, within(1e-12));
  }

  @Test
  void aRingSharesTheAdaptersOfANodeAndAnAllToAllDoesNot() {
    assertThat(NETWORK.wireSeconds(call(Transfer.Kind.REDUCE_SCATTER, GB, 16)))
        .isCloseTo(15.0 / 16 / 40, within(1e-12));
    assertThat(NETWORK.wireSeconds(call(Transfer.Kind.ALL_TO_ALL, GB, 16)))
        .isCloseTo(0.5 / 5, within(1e-12));
    CollectiveShape acrossNodes =
        new CollectiveShape(Transfer.Kind.ALL_GATHER, GB, new Group(0, 8, 2, 0));
    assertThat(new Network(CLUSTER.with(Figure.OVERSUBSCRIPTION, 3), 8).wireSeconds(acrossNodes))
        .isCloseTo(3 * 0.5 / 5, within(1e-12));
  }

  @Test
  void theRouteFollowsTheSize() {
    assertThat(NETWORK.route(call(Transfer.Kind.ALL_REDUCE, 1024, 512), Limits.NONE))
        .isEqualTo(new Network.Route(Algorithm.TREE, Protocol.LL));
    assertThat(NETWORK.route(call(Transfer.Kind.ALL_REDUCE, 10_000_000, 8), Limits.NONE).protocol())
        .isEqualTo(Protocol.LL128);
    assertThat(NETWORK.route(call(Transfer.Kind.ALL_REDUCE, 10 * GB, 512), Limits.NONE))
        .isEqualTo(new Network.Route(Algorithm.RING, Protocol.SIMPLE));
  }

  @Test
  void aSmallBudgetCapsTheBandwidth() {
    CollectiveShape call = call(Transfer.Kind.ALL_GATHER, GB, 8);
    Cost cost = NETWORK.cost(call, new Limits(RING.algorithm(), RING.protocol(), 2));
    assertThat(cost.multiprocessors()).isEqualTo(2);
    assertThat(cost.busy()).isCloseTo(2.5 * NETWORK.cost(call, RING).busy(), within(1e-12));
  }

  @ParameterizedTest
  @CsvSource({"cpu, 4", "h100, 4", "h100, 16"})
  void aFitFindsTheLinkThatMadeItsTimings(String preset, int ranks) {
    Figure bandwidth = ranks > 8 ? Figure.BETWEEN_BANDWIDTH : Figure.INSIDE_BANDWIDTH;
    Figure latency = ranks > 8 ? Figure.BETWEEN_LATENCY : Figure.INSIDE_LATENCY;
    Network truth = new Network(Cluster.named(preset).with(bandwidth, 7e9).with(latency, 30e-6), 8);
    List<ClusterFit.Timed> timings =
        IntStream.range(5, 15)
            .mapToObj(power -> call(Transfer.Kind.ALL_GATHER, 1L << 2 * power, ranks))
            .map(call -> new ClusterFit.Timed(call, truth.seconds(call, Limits.NONE)))
            .toList();
    Cluster fitted = ClusterFit.links(new Network(Cluster.named(preset), 8), timings);
    assertThat(fitted.get(bandwidth, Transfer.Kind.ALL_GATHER)).isCloseTo(7e9, withinPercentage(1));
    assertThat(fitted.get(latency, Transfer.Kind.ALL_GATHER)).isCloseTo(30e-6, withinPercentage(1));
  }
}
