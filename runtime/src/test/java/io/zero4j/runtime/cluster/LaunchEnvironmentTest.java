package io.zero4j.runtime.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LaunchEnvironmentTest {
  private static Optional<LaunchEnvironment> detect(String variables) {
    return LaunchEnvironment.detect(
        Arrays.stream(variables.split(" "))
            .map(word -> word.split("="))
            .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1])));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=4 | MPIRUN | loopback
          OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 MASTER_ADDR=a SLURM_STEP_NUM_TASKS=2 | MPIRUN | a:29500
          WORLD_SIZE=4 RANK=3 MASTER_ADDR=a MASTER_PORT=99 | VARIABLES | a:99
          TORCHELASTIC_RUN_ID=x WORLD_SIZE=4 RANK=3 LOCAL_WORLD_SIZE=4 MASTER_ADDR=a MASTER_PORT=99 | TORCHRUN | loopback
          TORCHELASTIC_RUN_ID=x WORLD_SIZE=4 RANK=3 MASTER_ADDR=a MASTER_PORT=99 SLURM_STEP_NUM_TASKS=2 | TORCHRUN | a:100
          SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_STEP_NUM_NODES=1 | SRUN | loopback
          SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_STEP_NODELIST=gpu[07-09,12]-ib,b MASTER_PORT=9 | SRUN | gpu07-ib:9
          """)
  void eachLauncherGivesThePlaceAndTheVenue(
      String variables, LaunchEnvironment.Launcher launcher, String masterAddress) {
    LaunchEnvironment launch = detect(variables).orElseThrow();
    assertThat(
            List.of(
                launch.launcher(), launch.rank(), launch.size(), launch.masterAddress().toString()))
        .isEqualTo(List.of(launcher, 3, 4, masterAddress));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          OMPI_COMM_WORLD_SIZE=1 | PMIX_NAMESPACE=1 | PMIX_NAMESPACE=2 | a | false
          OMPI_COMM_WORLD_SIZE=1 PMIX_NAMESPACE=1 | PMIX_SERVER_TMPDIR=a | PMIX_SERVER_TMPDIR=b | b | true
          SLURM_STEP_NUM_TASKS=1 SLURM_JOB_ID=7 | SLURM_STEP_ID=0 | SLURM_STEP_ID=1 | a | false
          SLURM_STEP_NUM_TASKS=1 ZERO4J_JOB_SECRET=s | SLURM_JOB_ID=7 | SLURM_JOB_ID=8 | a | false
          WORLD_SIZE=1 | TORCHELASTIC_RUN_ID=x | TORCHELASTIC_RUN_ID=y | a | false
          WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none | GROUP_RANK=0 | GROUP_RANK=1 | a | true
          WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none | GROUP_RANK=0 | GROUP_RANK=1 | b | false
          WORLD_SIZE=1 SLURM_STEP_ID=0 | SLURM_JOB_ID=7 | SLURM_JOB_ID=8 | a | false
          WORLD_SIZE=1 | SLURM_JOB_ID=7 | LOCAL_RANK=1 | a | true
          WORLD_SIZE=1 | LOCAL_RANK=0 | LOCAL_RANK=1 | b | false
          WORLD_SIZE=1 ZERO4J_JOB_SECRET=s | LOCAL_RANK=0 | LOCAL_RANK=1 | b | true
          """)
  void jobsAreToldApartByTheLaunchersIdOrElseByTheirCommands(
      String common, String one, String other, String otherCommand, boolean sameJob) {
    String first =
        detect(common + " " + one)
            .orElseThrow()
            .identity(new LaunchEnvironment.Program("me", "/", "a"));
    String second =
        detect(common + " " + other)
            .orElseThrow()
            .identity(new LaunchEnvironment.Program("me", "/", otherCommand));
    assertThat(first.equals(second)).isEqualTo(sameJob);
  }

  @Test
  void aBatchScriptIsNoRank() {
    assertThat(detect("SLURM_NTASKS=8 SLURM_PROCID=0")).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({
    "WORLD_SIZE=2, RANK is not",
    "WORLD_SIZE=2 RANK=2, RANK is \"2\"",
    "WORLD_SIZE=two RANK=0, WORLD_SIZE is \"two\"",
    "WORLD_SIZE=2 RANK=0 MASTER_ADDR=a MASTER_PORT=70000, MASTER_PORT",
    "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=2, -x MASTER_ADDR"
  })
  void wrongVariablesAreNamed(String variables, String words) {
    assertThatThrownBy(() -> detect(variables).orElseThrow().masterAddress())
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(words);
  }

  @ParameterizedTest
  @CsvSource({
    "aaaa, 4, ''",
    "aabb, 2, ''",
    "aaaabb, 2, 'unequal size (a has ranks [0, 1, 2, 3]; b has ranks [4, 5])'",
    "abab, 1, 'interleaved (a has ranks [0, 2]; b has ranks [1, 3])'"
  })
  void theNodeSizeComesFromTheHosts(String hosts, int size, String warning) {
    Nodes nodes = new Nodes(List.of(hosts.split("")));
    assertThat(nodes.ranksPerNode()).isEqualTo(size);
    assertThat(nodes.irregularity().isEmpty()).isEqualTo(warning.isEmpty());
    assertThat(nodes.irregularity().orElse("")).contains(warning);
  }
}
