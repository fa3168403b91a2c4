package io.zero4j.runtime.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Ranks that meet at a named address. All of them are on loopback, and names are made up. */
class RendezvousTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private final int port;

  RendezvousTest() throws IOException {
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      port = free.getLocalPort();
    }
  }

  private MasterAddress ofMpirun(String jobId) {
    return LaunchEnvironment.detect(
            Map.of(
                "OMPI_COMM_WORLD_SIZE", "2",
                "OMPI_COMM_WORLD_RANK", "0",
                "PMIX_NAMESPACE", jobId,
                "MASTER_ADDR", "127.0.0.1",
                "MASTER_PORT", "" + port))
        .orElseThrow()
        .masterAddress();
  }

  private MasterAddress named(MasterAddress.Resolver resolver) {
    return new MasterAddress.Named("node1", port, "", false, resolver);
  }

  private static void assertMeet(MasterAddress ofRankZero, MasterAddress ofRankOne) {
    try (ControlClient first = ControlClient.connect(ofRankZero, 0, 2, PATIENCE);
        ControlSocket second = Rendezvous.join(ofRankOne, 1, 2, PATIENCE)) {
      second.send(ControlSocket.Kind.SHARE, "one");
      assertThat(first.share("names", "zero")).containsExactly("zero", "one");
    }
  }

  @Test
  void aRankOfAnotherJobIsTurnedAwayWithoutAnySecret() {
    try (ControlClient first = ControlClient.connect(ofMpirun("17"), 0, 2, PATIENCE)) {
      assertThatThrownBy(() -> Rendezvous.join(ofMpirun("18"), 1, 2, PATIENCE))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("different jobs", "MASTER_PORT", "working folder");
      try (ControlSocket own = Rendezvous.join(ofMpirun("17"), 1, 2, PATIENCE)) {
        own.send(ControlSocket.Kind.SHARE, "one");
        assertThat(first.share("names", "zero")).containsExactly("zero", "one");
      }
    }
  }

  @Test
  void aNameThatIsNotKnownYetIsTriedAgain() {
    AtomicInteger lookUps = new AtomicInteger();
    MasterAddress late =
        named(
            host -> {
              if (lookUps.incrementAndGet() % 3 != 0) {
                throw new UnknownHostException(host);
              }
              return InetAddress.getLoopbackAddress();
            });
    assertMeet(late, late);
  }

  @ParameterizedTest
  @CsvSource({"0", "1"})
  void aNameThatStaysUnknownIsBadInput(int rank) {
    MasterAddress unknown =
        named(
            host -> {
              throw new UnknownHostException(host);
            });
    assertThatThrownBy(() -> ControlClient.connect(unknown, rank, 2, Duration.ofMillis(20)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("node1", "still unknown", "MASTER_ADDR");
  }

  @Test
  void rankZeroIsReachedThoughItsOwnNameMeansAnotherAddressToIt() {
    assertMeet(
        named(_ -> InetAddress.ofLiteral("127.0.1.1")),
        named(_ -> InetAddress.ofLiteral("127.0.0.2")));
  }

  @ParameterizedTest
  @CsvSource({"localhost, false", "127.0.0.1, false", "::1, false", "node1, true"})
  void loopbackThatIsMeantStaysLoopback(String host, boolean onOneNode) throws IOException {
    MasterAddress masterAddress =
        new MasterAddress.Named(host, port, "", onOneNode, _ -> InetAddress.getLoopbackAddress());
    assertThat(masterAddress.propose().address().getAddress().isLoopbackAddress()).isTrue();
  }
}
