package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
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

  @Test
  void aFeatureOfANewerVersionIsRefusedWithTheCure() {
    Library.NCCL.requireSupported("2.28.9", "an all-to-all");
    assertThatThrownBy(() -> Library.NCCL.requireSupported("2.27.7", "an all-to-all"))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("NCCL 2.27.7", "an all-to-all", "2.28 or later", "micromamba");
  }
}
