package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class LibraryTest {
  @Test
  void versionsAreComparedAsNumbers() {
    assertThat(Library.CUDNN.supports("9.19.0")).isTrue();
    assertThat(Library.CUDNN.supports("9.6.0")).isTrue();
    assertThat(Library.CUDNN.supports("9.5.1")).isFalse();
    assertThat(Library.NCCL.supports("2.27.7")).isFalse();
    assertThat(Library.CUDART.supports("13.0")).isTrue();
  }
}
