package io.zero4j.runtime.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class HostMemoryTest {
  @TempDir Path root;

  @BeforeEach
  void giveTheMachineOneMebibyte() throws IOException {
    write("proc/meminfo", "MemTotal:  9999 kB\nMemAvailable:    1024 kB\n");
  }

  @Test
  void withoutALimitTheMachineCounts() throws IOException {
    write("proc/self/cgroup", "0::/\n");
    write("sys/fs/cgroup/memory.max", "max\n");
    assertThat(HostMemory.freeBytes(root)).isEqualTo(1 << 20);
  }

  @Test
  void anEnclosingGroupsLimitCountsLessWhatItUses() throws IOException {
    write("proc/self/cgroup", "0::/job/step\n");
    write("sys/fs/cgroup/job/step/memory.max", "max\n");
    write("sys/fs/cgroup/job/memory.max", "5000\n");
    write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\nshmem 500\nshmem_thp 9\n");
    assertThat(HostMemory.freeBytes(root)).isEqualTo(3500);
  }

  @Test
  void theOlderControlGroupsCountToo() throws IOException {
    write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    write("sys/fs/cgroup/memory/memory.stat", "shmem 1\ntotal_rss 2000\ntotal_shmem 700\n");
    assertThat(HostMemory.freeBytes(root)).isEqualTo(2300);
  }

  private void write(String file, String text) throws IOException {
    Files.createDirectories(root.resolve(file).getParent());
    Files.writeString(root.resolve(file), text);
  }
}
