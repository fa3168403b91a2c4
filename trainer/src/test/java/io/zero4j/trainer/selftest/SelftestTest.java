package io.zero4j.trainer.selftest;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.testing.FaultyCommunicator;
import io.zero4j.trainer.selftest.LinkSurvey.Route;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two nodes of one rank each, with something wrong on the second. */
class SelftestTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);
  private static final List<String> NODES = List.of("a", "b");

  @TempDir Path folder;

  private static <T> T onRankZero(
      Consumer<Collective> fault, BiFunction<Peers, RankLocation, T> body) {
    return CpuRanks.run(
            2,
            PATIENCE,
            location -> {
              int rank = location.world().rank();
              FaultyCommunicator world =
                  new FaultyCommunicator(location.world(), rank == 1 ? fault : _ -> {});
              return body.apply(
                  new Peers(rank, NODES, location::share),
                  new RankLocation(location.device(), world, 1));
            })
        .getFirst();
  }

  private SelftestReport reportOf(Peers peers) {
    return peers.rank() == 0 ? SelftestReport.savedIn(folder, _ -> {}) : SelftestReport.silent();
  }

  @Test
  void aWrongCollectiveFailsAndItsRankIsNamed() throws IOException {
    SelftestReport report =
        onRankZero(
            collective -> {
              if (collective.kind() == Transfer.Kind.REDUCE_SCATTER) {
                FaultyCommunicator.spoil(collective);
              }
            },
            (peers, location) -> {
              SelftestReport own = reportOf(peers);
              new Selftest(peers, Optional.empty(), () -> location, List.of(), PATIENCE, own).run();
              return own;
            });
    assertThat(report.failures())
        .singleElement()
        .asString()
        .contains("reduce_scatter across nodes", "on b, rank 1 got a wrong result");
    assertThat(Files.readString(report.file()))
        .isEqualTo(report.json())
        .containsPattern("^\\{\\s*\"passed\" ?: false");
    assertThat(folder.resolve("cluster.json")).doesNotExist();
  }

  @Test
  void gradientsThatGoWrongOnlyInTrainingFailThere() {
    CheckResult finding =
        onRankZero(
            collective -> {
              if (collective.name().startsWith("reduction")) {
                FaultyCommunicator.spoil(collective);
              }
            },
            (peers, location) -> {
              TrainingChecks training = new TrainingChecks(peers, location, PATIENCE);
              assertThat(training.alone().passed()).isTrue();
              return training.stage(2);
            });
    assertThat(finding.passed()).isFalse();
    assertThat(finding.detail()).contains("gradient norm", "at step 1");
  }

  /** Such gradients have about the right size, so losses and norms hardly show it. */
  @Test
  void aQuantizedReductionThatDeliversTheFirstStepsBytesAgainFails() {
    Map<String, byte[]> first = new ConcurrentHashMap<>();
    CheckResult finding =
        onRankZero(
            collective -> {
              if (collective.kind() == Transfer.Kind.ALL_TO_ALL) {
                MemorySegment received = collective.transfers().getLast().receive().segment();
                received.copyFrom(
                    MemorySegment.ofArray(
                        first.computeIfAbsent(
                            collective.name(), _ -> received.toArray(ValueLayout.JAVA_BYTE))));
              }
            },
            (peers, location) -> new TrainingChecks(peers, location, PATIENCE).zeroPlus());
    assertThat(finding.passed()).isFalse();
    assertThat(finding.detail()).contains("has an update of");
  }

  @Test
  void aFolderThatOneNodeHasOfItsOwnIsNamed(@TempDir Path elsewhere) {
    CheckResult finding =
        onRankZero(
            _ -> {},
            (peers, _) -> {
              // The same path leads rank 1 to another folder.
              Peers misled =
                  new Peers(
                      peers.rank(),
                      NODES,
                      (what, text) ->
                          peers.share(what, text).stream()
                              .map(
                                  each ->
                                      peers.rank() == 1 && what.equals("the folder")
                                          ? elsewhere.toString()
                                          : each)
                              .toList());
              return new SetupChecks(misled, reportOf(peers)).sharedFolder();
            });
    assertThat(finding.passed()).isFalse();
    assertThat(finding.detail()).contains("rank 1 on b");
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void theReportHoldsNoSecret() {
    SelftestReport report = SelftestReport.silent();
    new SetupChecks(new Peers(0, List.of("a"), (_, text) -> List.of(text)), report)
        .variables(Map.of("NCCL_PROTO", "LL", "ZERO4J_JOB_SECRET", "x1", "NCCL_AUTH_KEY", "x2"));
    assertThat(report.json()).contains("NCCL_PROTO=LL").doesNotContain("x1", "x2");
  }

  @Test
  void theRankThatAllSlowLinksHaveIsNamed() {
    List<List<Route>> rounds =
        List.of(
            List.of(new Route(List.of(0, 1), 300e9), new Route(List.of(2, 3), 20e9)),
            List.of(new Route(List.of(0, 2), 40e9), new Route(List.of(1, 3), 5e9)));
    assertThat(LinkSurvey.describe(List.of("a", "a", "b", "b"), rounds))
        .startsWith("the slowest link is between a and b (ranks 1, 3) at 5.0 GB/s, 60.0 times")
        .endsWith("All of those have rank 3 on b");
  }
}
