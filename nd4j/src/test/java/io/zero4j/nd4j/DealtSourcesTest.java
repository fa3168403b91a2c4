package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Function;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;

/** Iterators that would lose rows, because the ranks share them or see them differently. */
class DealtSourcesTest {
  private static void assertRefused(ThrowingCallable call, String... words) {
    assertThatThrownBy(call).isInstanceOf(BadInputException.class).hasMessageContainingAll(words);
  }

  /** The third batch is in an order of this rank's own. */
  private static DataSetIterator shuffled(Rank rank) {
    List<DataSet> batches = new ArrayList<>(Nets.vectors());
    List<DataSet> rows = batches.get(2).asList();
    Collections.shuffle(rows, new Random(rank.index()));
    batches.set(2, DataSet.merge(rows));
    return Nets.iterator(batches);
  }

  private static DataSetIterator augmented(Rank rank) {
    List<DataSet> batches = Nets.vectors();
    batches.forEach(batch -> batch.getFeatures().addi(rank.index()));
    return Nets.iterator(batches);
  }

  /** Every rank must throw after that many steps, and be able to go on. */
  private static void assertStopsAfter(
      int steps, Function<Rank, DataSetIterator> data, String words) {
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(3), rank)) {
            assertRefused(() -> net.fit(data.apply(rank)), words);
            assertThat(net.getIterationCount()).isEqualTo(steps);
            net.fit(Batches.split(Nets.iterator(Nets.vectors()), rank));
            assertThat(net.getIterationCount()).isEqualTo(steps + 5);
          }
        });
  }

  @Test
  void sourcesThatDifferAreRefusedBeforeTheirBatchIsFitted() {
    assertStopsAfter(2, rank -> Batches.split(shuffled(rank), rank), "same seed");
    assertStopsAfter(1, rank -> Batches.deal(shuffled(rank), rank), "turn 2");
    assertStopsAfter(
        4,
        rank -> Batches.split(Nets.iterator(Nets.vectors().subList(0, 4 + rank.index())), rank),
        "turn 5");
  }

  /** A sampler that balances classes gives equal labels, whichever rows it draws. */
  @Test
  void featuresMayDifferOnlyIfTheUserSaysSo() {
    assertStopsAfter(0, rank -> Batches.split(augmented(rank), rank), "Batches.augmented");
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(1), rank)) {
            net.fit(Batches.augmented(Batches.split(augmented(rank), rank)));
            assertThat(net.getIterationCount()).isEqualTo(5);
          }
        });
  }

  @Test
  void anIteratorThatRanksShareIsRefused() {
    DataSetIterator shared = Nets.iterator(Nets.vectors());
    assertStopsAfter(0, _ -> shared, "same iterator");
    assertStopsAfter(0, rank -> Batches.split(shared, rank), "same iterator");
    Zero.Body graph = rank -> ShardedGraph.of(Nets.residual(), Nets.stage(1), rank).fit(shared);
    assertRefused(() -> Zero.spawn(2, graph), "same iterator");
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void anEvaluationOfSourcesThatDifferFailsWhenTheRanksNextMeet(int stage) {
    Zero.Body body =
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(Nets.mlp(), Nets.stage(stage), rank)) {
            net.evaluate(Batches.split(shuffled(rank), rank));
          }
        };
    assertRefused(() -> Zero.spawn(2, body), "different batches");
  }

  private static SameDiff fitted(Rank rank, DataSetIterator batches) {
    SameDiff sd = ShardedSameDiffTest.graph();
    try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(1), rank)) {
      sd.fit(batches, 2);
      return sharded.consolidate();
    }
  }

  @Test
  void sameDiffTakesOnlyIteratorsThatAreSeenToBeTheRanksOwn() {
    List<DataSet> all = Nets.vectors();
    DataSetIterator shared = Nets.iterator(Collections.nCopies(9, all.getFirst()));
    assertRefused(() -> Zero.spawn(2, rank -> fitted(rank, shared)), "Batches.own");
    assertRefused(
        () -> Zero.spawn(2, rank -> fitted(rank, Batches.own(shared, rank))), "same iterator");

    SameDiff plain = ShardedSameDiffTest.graph();
    plain.fit(Nets.iterator(List.of(DataSet.merge(all.subList(0, 2)), all.get(2))), 2);
    Zero.spawn(
        2,
        rank -> {
          List<DataSet> own = rank.index() == 0 ? all.subList(0, 1) : all.subList(1, 3);
          SameDiff whole = fitted(rank, Batches.own(Nets.iterator(own), rank));
          Nets.assertClose(
              whole.outputSingle(Map.of("in", all.getLast().getFeatures()), "logits"),
              plain.outputSingle(Map.of("in", all.getLast().getFeatures()), "logits"));
        });
  }

  @Test
  void aSameDiffGraphIsLeftAsItWasBeforeTheBatch() {
    SameDiff plain = ShardedSameDiffTest.graph();
    plain.fit(Nets.iterator(Nets.vectors().subList(0, 2)), 1);
    Zero.spawn(
        2,
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(2), rank)) {
            assertRefused(() -> sd.fit(Batches.split(shuffled(rank), rank), 2), "turn 3");
            assertClose(sd.getArrForVarName("head"), plain.getArrForVarName("head"));
          }
        });
  }
}
