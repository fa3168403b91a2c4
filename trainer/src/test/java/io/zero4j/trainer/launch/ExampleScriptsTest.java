package io.zero4j.trainer.launch;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What the example scripts tell their launchers, which here only print it. */
class ExampleScriptsTest {
  @TempDir Path folder;

  private String wordsOf(String launcher, String script, Map<String, String> variables)
      throws IOException {
    Path fake = Files.writeString(folder.resolve(launcher), "#!/bin/sh\necho \"$@\"\n");
    assertThat(fake.toFile().setExecutable(true)).isTrue();
    ProcessBuilder builder =
        new ProcessBuilder("bash", "../examples/" + script, "one", "two").redirectErrorStream(true);
    builder.environment().putAll(variables);
    builder.environment().put("PATH", folder + ":" + System.getenv("PATH"));
    return String.join("\n", builder.start().inputReader().readAllLines());
  }

  @Test
  void theOtherNodeGetsNcclsVariables() throws IOException {
    assertThat(wordsOf("mpirun", "two-nodes.sh", Map.of("NCCL_PROTO", "LL", "UCX_TLS", "tcp")))
        .contains("-x NCCL_PROTO", "-x UCX_TLS", "-x ZERO4J_JOB_SECRET", "-x MASTER_ADDR=one");
  }

  @Test
  void srunIsToldTheCoresOfARank() throws IOException {
    assertThat(Files.readString(Path.of("../examples/slurm.sbatch")))
        .contains("#SBATCH --cpus-per-task=");
    assertThat(wordsOf("srun", "slurm.sbatch", Map.of("SLURM_CPUS_PER_TASK", "12")))
        .contains("--cpus-per-task=12");
  }
}
