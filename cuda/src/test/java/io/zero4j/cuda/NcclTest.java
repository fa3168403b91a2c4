package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.device.GpuBackend;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two ranks on one card. One pair of processes makes all the checks, since starting is slow. */
@Tag("gpu")
class NcclTest {
  @Test
  void twoRanksKeepTheContractAndOneOutlivesTheOther(@TempDir Path folder) throws Exception {
    try (ChildJvm first = start(folder, 0);
        ChildJvm second = start(folder, 1)) {
      String survivor = first.output();
      String other = second.output();
      assertThat(survivor)
          .as("rank 0, while rank 1 printed:%n%s", other)
          .contains(NcclRank.SURVIVED)
          .endsWith("exit 0");
      assertThat(other).endsWith("exit " + NcclRank.DIED);
    }
  }

  private static ChildJvm start(Path folder, int rank) throws IOException {
    return ChildJvm.start(
        folder.resolve("rank" + rank + ".log"),
        environment -> {
          environment.put(GpuBackend.SHARE_GPU, "1");
          environment.remove("NCCL_MAX_CTAS");
        },
        NcclRank.class,
        folder.toString(),
        Integer.toString(rank));
  }
}
