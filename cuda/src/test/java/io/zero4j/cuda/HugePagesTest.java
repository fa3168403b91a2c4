package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.memory.Allocator;
import java.lang.foreign.MemorySegment;
import org.junit.jupiter.api.Test;

class HugePagesTest {
  @Test
  void memoryComesAsZeroedWholePages() {
    MemorySegment memory = HugePages.allocate((2 << 20) + 1).orElseThrow();
    try {
      assertThat(memory.byteSize()).isEqualTo(4 << 20);
      assertThat(memory.address() % Allocator.PAGE_BYTES).isZero();
      assertThat(memory.mismatch(MemorySegment.ofArray(new byte[4 << 20]))).isEqualTo(-1);
    } finally {
      HugePages.free(memory);
    }
  }

  @Test
  void moreThanTheHostHasIsNotTaken() {
    assertThat(HugePages.allocate(1L << 46)).isEmpty();
  }
}
