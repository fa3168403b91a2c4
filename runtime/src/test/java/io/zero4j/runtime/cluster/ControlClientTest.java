package io.zero4j.runtime.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.ControlChannel;
import java.io.IOException;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The rendezvous and what follows it, with each rank's end held by this JVM. */
class ControlClientTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private final MasterAddress.Local masterAddress =
      new MasterAddress.Local(UUID.randomUUID().toString(), "secret");
  private final List<ControlClient> lines = new ArrayList<>();

  @AfterEach
  void close() {
    lines.reversed().forEach(ControlClient::close);
  }

  private ControlClient join(int rank, int size) {
    lines.add(ControlClient.connect(masterAddress, rank, size, PATIENCE));
    return lines.getLast();
  }

  private void joinAll(int size) {
    IntStream.range(0, size).forEach(rank -> join(rank, size));
  }

  private <T> List<T> onAll(Function<ControlClient, T> body) {
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      return lines.stream()
          .map(line -> CompletableFuture.supplyAsync(() -> body.apply(line), threads))
          .toList()
          .stream()
          .map(CompletableFuture::join)
          .toList();
    }
  }

  private static String failureOf(ControlClient line) {
    return catchThrowable(() -> line.share("a greeting", "")).getMessage();
  }

  @Test
  void straysAndStrangersDoNotBreakTheJobAndThePortThenCloses() throws IOException {
    join(0, 2);
    MasterAddress.Invitation invitation = masterAddress.find().orElseThrow();
    assertThat(invitation.address().getAddress().isLoopbackAddress()).isTrue();
    try (Socket silent = new Socket();
        Socket talker = new Socket()) {
      silent.connect(invitation.address());
      talker.connect(invitation.address());
      talker
          .getOutputStream()
          .write("GET / HTTP/1.1\r\n".repeat(20).getBytes(StandardCharsets.UTF_8));
      assertThatThrownBy(
              () ->
                  ControlClient.connect(
                      new MasterAddress.Local(masterAddress.jobId(), ""), 1, 2, PATIENCE))
          .isInstanceOf(BadInputException.class)
          .hasMessageContaining(LaunchEnvironment.SECRET);
      assertThatThrownBy(() -> join(1, 3)).hasMessageContaining("does not have 3 ranks");
      assertThatThrownBy(() -> Rendezvous.join(masterAddress, 0, 2, PATIENCE))
          .hasMessageContaining("another process is that rank");
      join(1, 2);
      assertThat(onAll(line -> line.share("names", "é" + lines.indexOf(line))))
          .containsOnly(List.of("é0", "é1"));
    }
    assertThat(masterAddress.find()).isEmpty();
    assertThatThrownBy(
            () ->
                new Socket(invitation.address().getAddress(), invitation.address().getPort())
                    .close())
        .isInstanceOf(IOException.class);
  }

  @Test
  void theWaitsToJoinHaveDeadlines() {
    assertThatThrownBy(() -> ControlClient.connect(masterAddress, 1, 3, Duration.ofMillis(20)))
        .hasMessageContaining("did not reach rank 0");
    ControlClient first = join(0, 3);
    join(1, 3);
    first.limitWaitsTo(Duration.ofMillis(20));
    assertThat(failureOf(first)).startsWith("rank 2 never joined");
  }

  @Test
  void theFirstCauseReachesAll() {
    joinAll(3);
    lines.get(2).fail(new BadInputException("no such file"));
    assertThat(lines.get(1).fail(new RunFailedException("a consequence")))
        .hasMessage("rank 2 failed: no such file");
    assertThat(onAll(ControlClientTest::failureOf)).containsOnly("rank 2 failed: no such file");
    assertThat(lines).allMatch(ControlClient::wasRefused);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 2})
  void aDeathIsTheCauseWhateverTheOthersMakeOfIt(int victim) {
    joinAll(3);
    onAll(line -> line.share("all", ""));
    lines.remove(victim).close();
    assertThat(onAll(line -> line.fail(new RunFailedException("a remote error")).getMessage()))
        .allMatch(text -> text.startsWith("rank " + victim + " died"));
  }

  @Test
  void aRankThatKeepsTheOthersWaitingIsNamed() {
    joinAll(3);
    lines.get(2).limitWaitsTo(Duration.ofMillis(20));
    try (ControlChannel.Wait _ = lines.get(0).begin("a greeting")) {
      assertThat(failureOf(lines.get(2)))
          .startsWith("rank 1 stalled (alive")
          .contains("runtime.timeout_seconds");
    }
  }

  @Test
  void aRankThatDoesNotAnswerIsNamed() {
    ControlClient first = join(0, 2);
    try (ControlSocket _ = Rendezvous.join(masterAddress, 1, 2, PATIENCE)) {
      first.limitWaitsTo(Duration.ofMillis(20));
      assertThat(failureOf(first)).startsWith("rank 1 stalled (stopped");
    }
  }

  @Test
  void ranksInDifferentCollectivesAreToldWhich() {
    joinAll(2);
    lines.get(0).limitWaitsTo(Duration.ofMillis(20));
    try (ControlChannel.Wait _ = lines.get(1).begin("the gather of h.3")) {
      assertThat(failureOf(lines.get(0)))
          .contains("rank 0 waits for a greeting where rank 1 waits for the gather of h.3");
    }
  }

  @Test
  void allStopAfterTheFurthestStepBegun() {
    joinAll(3);
    for (int rank = 0; rank < 3; rank++) {
      assertThat(lines.get(rank).stopPoint().mayBegin(rank == 1 ? 8 : 7)).isTrue();
    }
    lines.get(2).stopPoint().request();
    onAll(line -> line.share("the request to have reached all", ""));
    assertThat(onAll(line -> List.of(line.stopPoint().mayBegin(8), line.stopPoint().mayBegin(9))))
        .containsOnly(List.of(true, false));
  }
}
