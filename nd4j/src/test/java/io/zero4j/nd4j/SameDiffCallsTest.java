package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static io.zero4j.nd4j.ShardedSameDiffTest.assertSame;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.io.File;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.autodiff.listeners.At;
import org.nd4j.autodiff.listeners.BaseListener;
import org.nd4j.autodiff.listeners.Loss;
import org.nd4j.autodiff.listeners.Operation;
import org.nd4j.autodiff.listeners.checkpoint.CheckpointListener;
import org.nd4j.autodiff.listeners.records.History;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.internal.Variable;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.learning.regularization.L2Regularization;

/** What a wrapped graph does beside training: it validates, evaluates, infers and is saved. */
class SameDiffCallsTest {
  @TempDir File folder;

  private static DataSetIterator whole() {
    return Nets.iterator(Nets.vectors());
  }

  /** On three ranks, one gets no row of the second batch. */
  private static DataSetIterator share(Rank rank) {
    return Batches.split(whole(), rank);
  }

  /** Runs on each rank with a fresh graph, while that is wrapped. */
  private static void onWrapped(int stage, int ranks, BiConsumer<SameDiff, Rank> use) {
    Zero.spawn(
        ranks,
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(stage), rank)) {
            use.accept(sd, rank);
          }
        });
  }

  private static SameDiff plainAfter(int epochs) {
    SameDiff plain = ShardedSameDiffTest.graph();
    plain.fit(whole(), epochs);
    return plain;
  }

  private static SameDiff validated() {
    SameDiff sd = ShardedSameDiffTest.graph();
    sd.getTrainingConfig().getValidationEvaluations().put("logits", List.of(new Evaluation()));
    sd.getTrainingConfig().getValidationEvaluationLabels().put("logits", 0);
    return sd;
  }

  private static Evaluation lastValidation(History history) {
    return history.finalValidationEvaluations().evaluation("logits");
  }

  private static void assertAddUpTo(Iterable<Evaluation> parts, Evaluation expected) {
    Evaluation all = new Evaluation();
    parts.forEach(all::merge);
    assertThat(all.getNumRowCounter()).isPositive().isEqualTo(expected.getNumRowCounter());
    assertThat(all.getConfusionMatrix()).isEqualTo(expected.getConfusionMatrix());
  }

  @ParameterizedTest
  @CsvSource({"1, 1", "3, 1", "2, 3", "3, 3"})
  void validationAndEvaluationCoverAllRowsAndTrainOnNone(int stage, int ranks) {
    SameDiff plain = validated();
    Evaluation validation = lastValidation(plain.fit(whole(), 2, whole(), 1));
    Evaluation evaluation = new Evaluation();
    plain.evaluate(whole(), "logits", evaluation);
    var validations = new ConcurrentLinkedQueue<Evaluation>();
    var evaluations = new ConcurrentLinkedQueue<Evaluation>();
    Zero.spawn(
        ranks,
        rank -> {
          SameDiff sd = validated();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(stage), rank)) {
            validations.add(lastValidation(sd.fit(share(rank), 2, share(rank), 1)));
            Evaluation own = new Evaluation();
            sd.evaluate(share(rank), "logits", own);
            evaluations.add(own);
            assertSame(sd, plain);
          }
        });
    assertAddUpTo(validations, validation);
    assertAddUpTo(evaluations, evaluation);
  }

  @ParameterizedTest
  @CsvSource({"1, 1", "3, 3"})
  void outputsOfDataSetsAreNoTraining(int stage, int ranks) {
    DataSet batch = Nets.vectors().getFirst();
    SameDiff plain = plainAfter(1);
    INDArray ofOne = plain.output(batch, "logits").get("logits");
    INDArray ofAll = plain.output(whole(), "logits").get("logits");
    SameDiff later = plainAfter(2);
    onWrapped(
        stage,
        ranks,
        (sd, rank) -> {
          sd.fit(share(rank), 1);
          assertClose(sd.output(batch, "logits").get("logits"), ofOne);
          assertClose(sd.output(whole(), "logits").get("logits"), ofAll);
          assertClose(sd.outputBatches(whole(), "logits").getFirst().get("logits"), ofOne);
          assertThat(sd.outputBatches(share(rank), "logits")).hasSize(rank.index() < 2 ? 5 : 4);
          sd.fit(share(rank), 1);
          assertSame(sd, later);
        });
  }

  private static void assertGoesOnLike(SameDiff copy, SameDiff expected) {
    copy.fit(whole(), 1);
    assertSame(copy, expected);
  }

  @ParameterizedTest
  @CsvSource({"1, 1", "2, 2", "3, 3"})
  void savedAndCopiedGraphsGoOnAsPlainOnes(int stage, int ranks) {
    SameDiff expected = plainAfter(2);
    onWrapped(
        stage,
        ranks,
        (sd, rank) -> {
          sd.fit(share(rank), 1);
          File file = new File(folder, rank.index() + ".fb");
          sd.save(file, true);
          assertGoesOnLike(SameDiff.load(file, true), expected);
          assertGoesOnLike(sd.dup(), expected);
          sd.fit(share(rank), 1);
          assertSame(sd, expected);
        });
  }

  @ParameterizedTest
  @CsvSource({"1, 1, true", "2, 3, true", "3, 3, true", "3, 3, false"})
  void aCheckpointListenerSavesFromOneRank(int stage, int ranks, boolean byEpoch) {
    CheckpointListener.Builder saving = CheckpointListener.builder(folder).keepAll();
    CheckpointListener listener =
        (byEpoch ? saving.saveEveryEpoch() : saving.saveEveryNIterations(5))
            .saveUpdaterState(true)
            .build();
    Zero.spawn(
        ranks,
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph();
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(stage), rank)) {
            if (rank.index() == 0) {
              sd.addListeners(listener);
            }
            sd.fit(share(rank), 2);
            sharded.consolidate();
          }
        });
    assertThat(listener.availableCheckpoints()).hasSize(2);
    assertSame(listener.loadCheckpoint(1, true), plainAfter(2));
    if (byEpoch) {
      assertGoesOnLike(listener.loadCheckpoint(0, true), plainAfter(2));
    }
  }

  @Test
  void aLoadedUpdaterStateIsConsolidatedBeforeAnyFit() {
    Path checkpoint = folder.toPath().resolve("step-5");
    SameDiff expected = plainAfter(2);
    Zero.spawn(
        2,
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph();
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(3), rank)) {
            sd.fit(share(rank), 1);
            sharded.saveCheckpoint(checkpoint);
          }
          try (ShardedSameDiff sharded =
              ShardedSameDiff.of(ShardedSameDiffTest.graph(), Nets.stage(2), rank)) {
            sharded.loadCheckpoint(checkpoint);
            assertGoesOnLike(sharded.consolidate(true), expected);
          }
        });
  }

  /** Does the same to a plain graph and to a wrapped one, and compares the graphs that result. */
  private static void assertAlike(
      int ranks, BiFunction<SameDiff, Supplier<DataSetIterator>, SameDiff> use) {
    SameDiff expected = use.apply(ShardedSameDiffTest.graph(), SameDiffCallsTest::whole);
    onWrapped(3, ranks, (sd, rank) -> assertSame(use.apply(sd, () -> share(rank)), expected));
  }

  @Test
  void aFailedEvaluationHidesNoEmptyBatchFromALaterLoop() {
    onWrapped(
        1,
        3,
        (sd, rank) -> {
          assertThatThrownBy(() -> sd.evaluate(share(rank), "absent", new Evaluation()))
              .hasMessageContaining("absent");
          assertThat(share(rank)).toIterable().hasSize(5);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aFailedFitHidesNoEmptyBatchFromALaterLoop(boolean inValidation) {
    onWrapped(
        1,
        3,
        (sd, rank) -> {
          DataSetIterator unreadable = whole();
          unreadable.setPreProcessor(
              batch -> {
                if (batch.getFeatures().size(0) == 2) {
                  throw new IllegalStateException("unreadable");
                }
              });
          DataSetIterator failing = Batches.split(unreadable, rank);
          assertThatThrownBy(() -> sd.fit(inValidation ? share(rank) : failing, 1, failing, 1))
              .hasMessageContaining("unreadable");
          assertThat(share(rank)).toIterable().hasSize(5);
        });
  }

  @Test
  void aCopyFromBeforeTrainingTakesAnotherUpdater() {
    assertAlike(
        2,
        (sd, _) -> {
          SameDiff copy = sd.dup();
          copy.getTrainingConfig().setUpdater(new Sgd(0.1));
          copy.fit(whole(), 1);
          return copy;
        });
  }

  @Test
  void theTrainingConfigIsReadAndChangedAsBefore() {
    double penalty = ShardedSameDiffTest.graph().calcRegularizationScore();
    assertAlike(
        2,
        (sd, data) -> {
          assertThat(sd.calcRegularizationScore()).isPositive().isCloseTo(penalty, within(1e-6));
          sd.fit(data.get(), 1);
          sd.getTrainingConfig().setIterationCount(0);
          sd.getTrainingConfig().getRegularization().add(new L2Regularization(0.1));
          sd.fit(data.get(), 1);
          assertThat(sd.getTrainingConfig().getIterationCount()).isEqualTo(5);
          return sd;
        });
  }

  @Test
  void aListenerRunsTheGraphAfterABatchThatOneRankSatOut() {
    assertAlike(
        3,
        (sd, data) -> {
          sd.addListeners(
              new TrainingListener() {
                @Override
                public void iterationDone(SameDiff running, At at, MultiDataSet batch, Loss loss) {
                  sd.output(Nets.vectors().getFirst(), "logits");
                }
              });
          sd.fit(data.get(), 1);
          return sd;
        });
  }

  @Test
  void aListenerThatAsksForUpdatesIsToldWhatItGets() {
    Runnable job =
        () ->
            assertAlike(
                1,
                (sd, data) -> {
                  sd.addListeners(
                      new TrainingListener() {
                        @Override
                        public void preUpdate(
                            SameDiff running, At at, Variable of, INDArray update) {
                          assertThat(update.norm2Number().doubleValue()).isPositive();
                        }
                      });
                  sd.fit(data.get(), 1);
                  return sd;
                });
    assertThat(Warnings.of(job)).singleElement(STRING).contains("preUpdate", "gradient");
  }

  @Test
  void aListenerThatChangesUpdatesIsRefused() {
    TrainingListener halving =
        new TrainingListener() {
          @Override
          public void preUpdate(SameDiff running, At at, Variable of, INDArray update) {
            update.muli(0.5);
          }
        };
    assertThatThrownBy(() -> onWrapped(2, 1, (sd, _) -> sd.fit(whole(), 1, halving)))
        .hasMessageContainingAll("changes the update", "gradient_clipping");
  }

  private static class TrainingListener extends BaseListener {
    @Override
    public boolean isActive(Operation operation) {
      return operation == Operation.TRAINING;
    }
  }

  @Test
  void aCopyHasUpdatersForVariablesOutsideTheLoss() {
    Zero.spawn(
        1,
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph();
          sd.getVariable("logits").mul(sd.var("side", Nd4j.ones(Nets.CLASSES)));
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(3), rank)) {
            sd.fit(whole(), 1);
            assertThat(sd.dup().getUpdaterMap().get("side").getState()).hasSize(2);
          }
        });
  }

  @Test
  void theStateOfTheConfigsOptimizerIsLeftOutWithAWarning() {
    ZeroConfig config = Nets.config(3).optimizer("Adam", 0.01).build();
    Zero.Body body =
        rank -> {
          SameDiff sd = ShardedSameDiffTest.graph(new NoOp());
          sd.getTrainingConfig().setRegularization(List.of());
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, config, rank)) {
            sd.fit(whole(), 1);
            assertSame(sd.dup(), sd);
          }
        };
    assertThat(Warnings.of(() -> Zero.spawn(1, body)))
        .singleElement(STRING)
        .contains("saveCheckpoint");
  }
}
