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

  private Venue ofMpirun(String jobId) {
    return Launch.detect(
            Map.of(
                "OMPI_COMM_WORLD_SIZE", "2",
                "OMPI_COMM_WORLD_RANK", "0",
                "PMIX_NAMESPACE", jobId,
                "MASTER_ADDR", "127.0.0.1",
                "MASTER_PORT", "" + port))
        .orElseThrow()
        .venue();
  }

  private Venue named(Venue.Resolver resolver) {
    return new Venue.Named("node1", port, "", false, resolver);
  }

  private static void assertMeet(Venue ofRankZero, Venue ofRankOne) {
    try (Line first = Line.connect(ofRankZero, 0, 2, PATIENCE);
        Link second = Rendezvous.join(ofRankOne, 1, 2, PATIENCE)) {
      second.send(Link.Kind.SHARE, "one");
      assertThat(first.share("names", "zero")).containsExactly("zero", "one");
    }
  }

  @Test
  void aRankOfAnotherJobIsTurnedAwayWithoutAnySecret() {
    try (Line first = Line.connect(ofMpirun("17"), 0, 2, PATIENCE)) {
      assertThatThrownBy(() -> Rendezvous.join(ofMpirun("18"), 1, 2, PATIENCE))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("different jobs", "MASTER_PORT", "working folder");
      try (Link own = Rendezvous.join(ofMpirun("17"), 1, 2, PATIENCE)) {
        own.send(Link.Kind.SHARE, "one");
        assertThat(first.share("names", "zero")).containsExactly("zero", "one");
      }
    }
  }

  @Test
  void aNameThatIsNotKnownYetIsTriedAgain() {
    AtomicInteger lookUps = new AtomicInteger();
    Venue late =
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
    Venue unknown =
        named(
            host -> {
              throw new UnknownHostException(host);
            });
    assertThatThrownBy(() -> Line.connect(unknown, rank, 2, Duration.ofMillis(20)))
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
    Venue venue = new Venue.Named(host, port, "", onOneNode, _ -> InetAddress.getLoopbackAddress());
    assertThat(venue.propose().address().getAddress().isLoopbackAddress()).isTrue();
  }
}
