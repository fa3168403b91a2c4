package io.zero4j.runtime.mpi;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cluster.ProcessGroup;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.CommunicatorContract;
import io.zero4j.runtime.testing.Mpirun;
import java.lang.foreign.Arena;
import java.lang.foreign.ValueLayout;
import java.time.Duration;
import java.util.Arrays;
import java.util.Optional;
import java.util.Random;
import org.junit.jupiter.api.Test;

class MpiCommunicatorTest {
  /** Several rounds, and a last one that does not divide among the ranks. */
  private static final int LONG = 2_500_003;

  /** One process of the job. */
  static final class Rank {
    public static void main(String[] arguments) {
      LaunchEnvironment launch = LaunchEnvironment.detect(System.getenv()).orElseThrow();
      try (ProcessGroup member =
          ProcessGroup.join(launch, Optional.empty(), Duration.ofMinutes(2))) {
        RankLocation location = member.location();
        if (arguments[0].equals("contract")) {
          CommunicatorContract.check(location);
          assertThat(location.ranksPerNode()).isEqualTo(launch.size());
          System.out.println("sum " + digestOfSums(location));
        } else {
          try (Bench bench = new Bench(location.device())) {
            Buffer value = bench.floats(DataType.FP32, 1);
            bench.run(
                new Collective(
                    location.world(), "gather of h." + launch.rank(), Transfer.allReduce(value)));
            bench.read(value);
          }
        }
      }
    }
  }

  private static int digestOfSums(RankLocation location) {
    Random random = new Random(location.world().rank());
    float[] values = new float[LONG];
    for (int i = 0; i < LONG; i++) {
      values[i] = random.nextFloat();
    }
    Buffer sums =
        Buffer.wrap(Arena.ofAuto().allocateFrom(ValueLayout.JAVA_FLOAT, values), DataType.FP32);
    location.world().perform(new Collective(location.world(), "sum", Transfer.allReduce(sums)), 0);
    return Arrays.hashCode(sums.segment().toArray(ValueLayout.JAVA_FLOAT));
  }

  @Test
  void keepsTheContractAndGivesTheBitsOfThreads() throws Exception {
    int threads =
        CpuRanks.run(4, Duration.ofMinutes(1), MpiCommunicatorTest::digestOfSums).getFirst();
    assertThat(
            Mpirun.of(4, Rank.class, "contract")
                .succeeded()
                .output()
                .lines()
                .filter(line -> line.startsWith("sum ")))
        .hasSize(4)
        .containsOnly("sum " + threads);
  }

  @Test
  void ranksThatDifferInTheirNextCollectiveAreToldWhich() throws Exception {
    Mpirun run = Mpirun.of(2, Rank.class, "differ");
    assertThat(run.status()).isNotZero();
    assertThat(run.output()).contains("rank 0 has gather of h.0", "where rank 1 has gather of h.1");
  }
}
