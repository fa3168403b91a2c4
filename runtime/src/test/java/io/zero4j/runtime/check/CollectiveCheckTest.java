package io.zero4j.runtime.check;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.testing.FaultyCommunicator;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class CollectiveCheckTest {
  @ParameterizedTest
  @EnumSource
  void oneWrongElementIsFoundOnTheRankThatHasIt(Transfer.Kind kind) {
    List<Optional<String>> faults =
        CpuRanks.run(
            3,
            Duration.ofMinutes(1),
            location -> {
              Communicator world =
                  location.world().rank() == 1
                      ? new FaultyCommunicator(location.world(), FaultyCommunicator::spoil)
                      : location.world();
              try (CollectiveCheck check = new CollectiveCheck(location.device(), world, 20_000)) {
                return check.fault(kind);
              }
            });
    assertThat(faults.get(1).orElseThrow()).contains("rank 1", kind.toString(), "is -7.0");
    assertThat(List.of(faults.get(0), faults.get(2))).allMatch(Optional::isEmpty);
  }
}
