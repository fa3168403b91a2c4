package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Zero;
import java.util.Collections;
import java.util.List;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.dataset.DataSet;

/** Recurrent networks and SameDiff graphs in fp32 on a GPU, against plain {@code fit}. */
@Tag("gpu")
class SequencesOnGpuTest {
  /** Enough for steps to be replayed. */
  private static final int REPEATS = 3;

  private static List<DataSet> repeated(List<DataSet> batches) {
    return batches.stream().flatMap(batch -> Collections.nCopies(REPEATS, batch).stream()).toList();
  }

  @ParameterizedTest
  @MethodSource("io.zero4j.nd4j.LoweredSequencesTest#cases")
  void aNetworkMatchesPlainFit(String name) {
    LoweredSequencesTest.Case it = LoweredSequencesTest.CASES.get(name);
    List<DataSet> batches = repeated(it.batches().get());
    MultiLayerNetwork plain = Nets.plain(it.conf().get());
    plain.fit(Nets.iterator(batches));
    Zero.spawn(
        rank -> {
          assertThat(rank.gpu()).isPresent();
          try (ShardedNetwork net =
              ShardedNetwork.of(it.conf().get(), Lowered.config(3).build(), rank)) {
            net.fit(Batches.split(Nets.iterator(batches), rank));
            Lowered.assertClose("weight", net.params(), plain.params(), 1e-4);
          }
        });
  }

  @Test
  void graphsMatchPlainFit() {
    Zero.spawn(
        rank -> {
          assertThat(rank.gpu()).isPresent();
          LoweredSameDiffTest.assertMatches(
              ShardedSameDiffTest::graph, repeated(Nets.vectors().subList(0, 2)), null, rank);
          LoweredSameDiffTest.assertMatches(
              SameDiffGraphs::cnn, repeated(Nets.images().subList(0, 1)), null, rank);
          LoweredSameDiffTest.assertMatches(
              SameDiffGraphs::transformer,
              repeated(SameDiffGraphs.texts().subList(0, 1)),
              Averaging.ROWS,
              rank);
        });
  }
}
