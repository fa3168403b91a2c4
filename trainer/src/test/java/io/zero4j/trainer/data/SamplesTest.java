package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.runtime.host.Permutation;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SamplesTest {
  @TempDir Path folder;

  @Property(tries = 60, seed = "1")
  void aPermutationTakesEveryIndexOnce(
      @ForAll long key, @ForAll @IntRange(min = 1, max = 600) int size) {
    assertThat(LongStream.range(0, size).map(new Permutation(key, size)::apply).sorted().toArray())
        .isEqualTo(LongStream.range(0, size).toArray());
  }

  @Test
  void aPermutationSpreadsOverMoreThanAnIntCanCount() {
    long size = 5_000_000_000L;
    var spread = LongStream.range(0, 2000).map(new Permutation(1, size)::apply).summaryStatistics();
    assertThat(spread.getAverage()).isCloseTo(size / 2.0, withinPercentage(5));
    assertThat(spread.getMax()).isBetween(1L << 32, size - 1);
  }

  @Test
  void samplesOverlapByOneTokenAndWrapRound() throws IOException {
    try (Tokens tokens = file(1, 0, 1, 2, 3, 4, 5, 200, 7, 8)) {
      Samples samples = samples(tokens, 3, false, 1);
      assertThat(samples.perEpoch()).isEqualTo(2);
      assertThat(samples.read(0).inputs()).containsExactly(0, 1, 2);
      assertThat(samples.read(0).targets()).containsExactly(1, 2, 3);
      assertThat(samples.read(1).inputs()).containsExactly(3, 4, 5);
      assertThat(samples.read(1).targets()).containsExactly(4, 5, 200);
      assertThat(samples.read(2).inputs()).containsExactly(0, 1, 2);
    }
  }

  @Test
  void eachEpochAndSeedHasAnOrderOfItsOwn() throws IOException {
    try (Tokens tokens = file(1, IntStream.rangeClosed(0, 100).toArray())) {
      int[] first = epoch(samples(tokens, 1, true, 1), 0);
      int[] second = epoch(samples(tokens, 1, true, 1), 1);
      assertThat(first).containsExactlyInAnyOrder(IntStream.range(0, 100).toArray());
      assertThat(second).containsExactlyInAnyOrder(first).isNotEqualTo(first);
      assertThat(epoch(samples(tokens, 1, true, 1), 0)).isEqualTo(first);
      assertThat(epoch(samples(tokens, 1, true, 2), 0)).isNotEqualTo(first);
    }
  }

  @Test
  void idsAreUnsignedAndLittleEndian() throws IOException {
    int[] ids = new int[2];
    try (Tokens tokens = file(2, 1, 2, 255, 255)) {
      tokens.read(0, ids);
      assertThat(ids).containsExactly(513, 65535);
    }
    try (Tokens tokens = file(4, 0, 0, 1, 0, 255, 255, 255, 255)) {
      assertThatThrownBy(() -> tokens.requireBelow(65537))
          .hasMessageContaining("id 4294967295 at position 1 (byte 4)");
    }
  }

  @Test
  void theLastSampleOfAFileOver2GibIsRead() throws IOException {
    long bytes = (1L << 32) + 2;
    Path path = folder.resolve("sparse.bin");
    try (RandomAccessFile sparse = new RandomAccessFile(path.toFile(), "rw")) {
      sparse.seek(bytes - 4);
      sparse.write(new byte[] {7, 0, 9, 0});
    }
    try (Tokens tokens = TokenFile.open("data.path", path, 2)) {
      Samples samples = samples(tokens, 1, false, 1);
      assertThat(samples.perEpoch()).isEqualTo(1L << 31);
      assertThat(samples.read(samples.perEpoch() - 1).inputs()).containsExactly(7);
      assertThat(samples.read(samples.perEpoch() - 1).targets()).containsExactly(9);
    }
  }

  @Test
  void randomTokensCoverTheVocabularyAndRepeatWithTheSeed() {
    int[] ids = samples(new RandomTokens(1, 5), 99, true, 1).read(3).inputs();
    assertThat(ids).containsOnly(0, 1, 2, 3, 4);
    assertThat(samples(new RandomTokens(1, 5), 99, true, 1).read(3).inputs()).isEqualTo(ids);
    assertThat(samples(new RandomTokens(2, 5), 99, true, 1).read(3).inputs()).isNotEqualTo(ids);
  }

  private static Samples samples(Tokens tokens, int length, boolean shuffle, long seed) {
    return new Samples(new Windows(tokens, length), shuffle, seed);
  }

  private static int[] epoch(Samples samples, int epoch) {
    return IntStream.range(0, 100).map(i -> samples.read(epoch * 100L + i).inputs()[0]).toArray();
  }

  private Tokens file(int idBytes, int... bytes) throws IOException {
    ByteBuffer content = ByteBuffer.allocate(bytes.length);
    Arrays.stream(bytes).forEach(value -> content.put((byte) value));
    return TokenFile.open(
        "data.path", Files.write(folder.resolve(idBytes + ".bin"), content.array()), idBytes);
  }
}
