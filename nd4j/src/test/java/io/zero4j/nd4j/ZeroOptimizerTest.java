package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.StepResult;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;

class ZeroOptimizerTest {
  static Map<String, INDArray> weights(long seed) {
    Random random = new Random(seed);
    Map<String, INDArray> weights = new LinkedHashMap<>();
    weights.put("a.w", Nets.normal(random, Nets.IN, 29).muli(0.3));
    weights.put("a.b", Nets.normal(random, 29));
    weights.put("b", Nets.normal(random, 29, 11).muli(0.2).dup('f'));
    weights.put("c", Nets.normal(random, 11, Nets.CLASSES).muli(0.3));
    return weights;
  }

  /** Backpropagates a summed squared error through three layers. */
  private static void pass(
      Map<String, INDArray> w,
      DataSet batch,
      Function<String, ZeroOptimizer.Lease> lease,
      BiConsumer<String, INDArray> gradient) {
    INDArray x = batch.getFeatures();
    INDArray first;
    INDArray second;
    INDArray delta;
    try (var _ = lease.apply("a.w")) {
      first = x.mmul(w.get("a.w")).addiRowVector(w.get("a.b"));
    }
    try (var _ = lease.apply("b")) {
      second = first.mmul(w.get("b"));
    }
    try (var _ = lease.apply("c")) {
      INDArray error = second.mmul(w.get("c")).subi(batch.getLabels());
      gradient.accept("c", second.transpose().mmul(error));
      delta = error.mmul(w.get("c").transpose());
    }
    INDArray ofB = first.transpose().mmul(delta);
    try (var _ = lease.apply("b")) {
      delta = delta.mmul(w.get("b").transpose());
    }
    // Out of order, so that one has to wait.
    gradient.accept("a.b", delta.sum(0));
    gradient.accept("b", ofB);
    gradient.accept("a.w", x.transpose().mmul(delta));
  }

  /** Makes a step of each batch. */
  static void train(
      ZeroOptimizer optimizer, Map<String, INDArray> weights, List<DataSet> data, Rank rank) {
    Batches.split(Nets.iterator(data), rank)
        .forEachRemaining(
            batch -> {
              if (!batch.isEmpty()) {
                pass(weights, batch, optimizer::lease, optimizer::gradient);
              }
              assertThat(optimizer.step(batch.numExamples())).isPresent();
            });
  }

  static Map<String, INDArray> plain(IUpdater updater, List<DataSet> data) {
    Map<String, INDArray> weights = weights(0);
    Map<String, GradientUpdater<?>> updaters = new HashMap<>();
    weights.forEach(
        (name, w) ->
            updaters.put(
                name,
                updater.instantiate(
                    updater instanceof Sgd ? null : Nd4j.zeros(updater.stateSize(w.length())),
                    true)));
    for (int step = 0; step < data.size(); step++) {
      Map<String, INDArray> gradients = new HashMap<>();
      pass(weights, data.get(step), _ -> () -> {}, gradients::put);
      for (String name : weights.keySet()) {
        INDArray update =
            gradients.get(name).dup('c').reshape(-1).divi(data.get(step).numExamples());
        updaters.get(name).applyUpdater(update, step, 0);
        weights.get(name).subi(update.reshape(weights.get(name).shape()));
      }
    }
    return weights;
  }

  @EveryLayout
  void aHandWrittenLoopMatchesItsPlainSelf(int stage, int ranks) {
    IUpdater updater = ranks == 3 ? new Nesterovs(1e-3, 0.9) : new Adam(0.01);
    Map<String, INDArray> expected = plain(updater, Nets.vectors());
    Zero.spawn(
        ranks,
        rank -> {
          Map<String, INDArray> weights = weights(rank.index());
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(updater, weights, Nets.stage(stage), rank)) {
            train(optimizer, weights, Nets.vectors(), rank);
            expected.forEach((name, values) -> assertClose(optimizer.get(name), values));
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void theConfigsOptimizerAccumulatesAndOutlastsAShortRank(int stage) {
    List<DataSet> data = Nets.vectors();
    Map<String, INDArray> expected =
        plain(new Sgd(1e-3), List.of(DataSet.merge(data.subList(0, 4)), data.get(4)));
    Zero.spawn(
        2,
        rank -> {
          Map<String, INDArray> weights = weights(0);
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(
                  weights,
                  Nets.config(stage).optimizer("SGD", 1e-3).accumulationSteps(2).build(),
                  rank)) {
            for (int index = rank.index(); index < data.size(); index += 2) {
              Map<String, INDArray> gradients = new HashMap<>();
              pass(weights, data.get(index), optimizer::lease, gradients::put);
              optimizer.step(gradients, data.get(index).numExamples());
            }
            optimizer.endEpoch();
            expected.forEach((name, values) -> assertClose(optimizer.get(name), values));
          }
        });
  }

  @Test
  void belowStageThreeTheArraysAreLiveAndOutliveTheOptimizer() {
    Zero.spawn(
        2,
        rank -> {
          INDArray w = Nd4j.ones(100);
          INDArray tail;
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(new Sgd(0.5), Map.of("w", w), Nets.stage(2), rank)) {
            optimizer.set("w", Nd4j.ones(100).muli(3));
            StepResult result =
                optimizer
                    .step(Map.of("w", Nd4j.ones(100).muli(1 + 2 * rank.index())))
                    .orElseThrow();
            assertThat(w.toFloatVector()).containsOnly(2);
            assertThat(result.gradientNorm()).isCloseTo(20, within(1e-4));
            assertThat(result.learningRate()).isEqualTo(0.5);
            tail = w.get(NDArrayIndex.interval(50, 100));
            assertThat(tail.getFloat(49)).isEqualTo(2);
          }
          assertThatThrownBy(() -> tail.getFloat(49)).hasMessageContaining("w is freed");
          assertThat(w.add(1).toFloatVector()).containsOnly(3);
        });
  }

  @Test
  void aReleasedArrayFailsInJava() {
    Zero.spawn(
        2,
        rank -> {
          Map<String, INDArray> weights = weights(0);
          INDArray b = weights.get("b");
          List<Runnable> uses =
              new ArrayList<>(
                  List.of(
                      b::sumNumber,
                      b::dup,
                      () -> b.getDouble(0, 0),
                      () -> b.add(b),
                      () -> b.mmul(Nd4j.ones(11, 2)),
                      () -> b.getRow(1).sumNumber()));
          try (ZeroOptimizer optimizer =
              ZeroOptimizer.wrap(new Adam(), weights, Nets.stage(3), rank)) {
            try (var _ = optimizer.lease("a.w", "b")) {
              uses.forEach(Runnable::run);
              uses.add(b.transpose()::sumNumber);
              uses.add(b.getColumn(2)::sumNumber);
              INDArray column = b.getColumn(2);
              INDArray inner = column.get(NDArrayIndex.interval(3, 9));
              assertThat(inner.getFloat(1)).isEqualTo(weights(0).get("b").getFloat(4, 2));
              for (INDArray view : List.of(b.getRow(1), column, inner)) {
                uses.add(() -> view.getFloat(1));
                uses.add(() -> view.getInt(0));
                uses.add(() -> view.putScalar(1, 0));
                uses.add(view.data()::asFloat);
                uses.add(() -> Nd4j.concat(0, view, view));
              }
              assertThatThrownBy(() -> optimizer.step(1)).hasMessageContaining("is leased");
            }
            uses.forEach(
                use -> assertThatThrownBy(use::run).hasStackTraceContaining("b is released"));
          }
          uses.forEach(use -> assertThatThrownBy(use::run).hasStackTraceContaining("b is freed"));
        });
  }

  @Test
  void badArraysAreRefusedByName() {
    INDArray shared = Nd4j.ones(4, 4);
    Map<String, Supplier<Map<String, INDArray>>> cases =
        Map.of(
            "the same array w", () -> Map.of("w", shared),
            "w is a view", () -> Map.of("w", Nd4j.ones(4, 4).getColumn(1)),
            "v and w are one array", () -> Map.of("v", shared, "w", shared.transpose()),
            "w has the data type DOUBLE", () -> Map.of("w", Nd4j.ones(DataType.DOUBLE, 4)),
            "no trainable parameter", Map::of);
    cases.forEach(
        (words, arrays) ->
            assertThatThrownBy(
                    () ->
                        Zero.spawn(
                            2,
                            rank ->
                                ZeroOptimizer.wrap(new Adam(), arrays.get(), Nets.stage(1), rank)))
                .isInstanceOf(BadInputException.class)
                .hasMessageContaining(words));
  }
}
