package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.ForwardingCommunicator;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Where ZeRO++ meets streams and graphs. */
class ZeroPlusReplayTest {
  private static final String QGZ = "zero_quantized_gradients: true, ";
  private static final String ALL =
      QGZ
          + "zero_quantized_weights: true, zero_hpz_partition_size: 2, zeropp_loco_param: {err_beta: 0.8, reset_T: 3}, ";

  private final Toy toy = Toy.tied();

  private Trial trial(String zero, boolean graphs) {
    return Configured.by(
        new Trial(toy, 3, 4).steps(7),
        zero,
        "runtime: {ranks_per_node: 2, graphs: " + graphs + "}");
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 4})
  void aReplayFollowsResetsOverflowsAndTheLossScale(int accumulation) {
    Function<Boolean, Trial> trial =
        graphs ->
            trial(ALL, graphs)
                .steps(9)
                .accumulation(accumulation)
                .precision(Trial.mixed(DataType.FP16, new LossScaling(64, 1, 1, false, 1)))
                .altering(
                    (sample, at) ->
                        at.equals(List.of(4, 1))
                            ? new Toy.Sample(Double.NaN, 1, sample.path())
                            : sample);
    History replayed =
        trial
            .apply(true)
            .program(
                (engine, step) ->
                    assertThat(engine.diagnostics().report()).containsEntry("replayed", step > 0));
    assertThat(replayed).isEqualTo(trial.apply(false).loop());
    assertThat(replayed.norms()).filteredOn(norm -> norm.isNaN()).hasSize(1);
  }

  @Test
  void theSwitchToExactReductionEndsTheReplayAtItsStep() {
    String switching = QGZ + "zeropp_exact_gradients_from_step: 5";
    History switched = trial(switching, true).program();
    List<Double> unswitched = trial(QGZ, true).program().norms();
    assertThat(switched).isEqualTo(trial(switching, false).loop());
    assertThat(switched.norms().subList(0, 4)).isEqualTo(unswitched.subList(0, 4));
    assertThat(switched.norms().get(4)).isNotEqualTo(unswitched.get(4));
    assertThat(trial(QGZ + "zeropp_exact_gradients_from_step: 1", true).program())
        .isEqualTo(trial("", true).program());
  }

  @Test
  void aReplaySeesWeightsThatWereWrittenAfterItsCapture() {
    BiConsumer<Engine, Integer> edit =
        (engine, step) -> {
          if (step == 3) {
            toy.parameters()
                .forEach(
                    each -> engine.writeWeights(each, Initializer.normal(0.5f, 9, each.name())));
          }
        };
    assertThat(trial("zero_hpz_partition_size: 2", true).accumulation(2).program(edit))
        .isEqualTo(trial("", false).accumulation(2).program(edit));
  }

  @Test
  void aCheckpointCarriesTheErrorsAndOutdatesTheSecondaryShards(@TempDir Path folder) {
    Trial trial = trial(ALL, false);
    trial.onEngines(
        (engine, rank) -> {
          trial.step(engine, 0, rank);
          engine.save(folder.resolve("saved"), Map.of());
          Supplier<History> goOn =
              () ->
                  History.of(
                      engine,
                      toy,
                      List.of(trial.step(engine, 1, rank), trial.step(engine, 2, rank)));
          History first = goOn.get();
          toy.units().forEach(unit -> engine.forward(unit).close());
          engine.load(folder.resolve("saved"));
          return assertThat(goOn.get()).isEqualTo(first);
        });
  }

  @Test
  void aNewSmBudgetKeepsTheGroups() {
    Trial trying =
        Configured.by(
            new Trial(toy, 3, 4).steps(7),
            ALL,
            "runtime: {ranks_per_node: 2, sm_budget: \"auto\"}");
    assertThat(trying.program()).isEqualTo(trial(ALL, false).program());
  }

  @Test
  void aBucketsFirstHopRunsDuringTheSecondHopOfTheOneBefore() {
    Trial trial =
        trial(QGZ, false)
            .steps(1)
            .location(
                location ->
                    new RankLocation(
                        location.device(),
                        new Held(location.world(), new Semaphore(0)),
                        location.ranksPerNode()));
    assertThat(trial.program()).isEqualTo(trial(QGZ, false).steps(1).program());
  }

  /** Does not let the second hop of unit 6 run until the first hop of unit 5 is done. */
  private record Held(Communicator inner, Semaphore firstHopDone)
      implements ForwardingCommunicator {
    @Override
    public void perform(Collective collective, long nativeStream) {
      if (collective.name().equals("reduction across nodes of u6")) {
        assertThatCode(
                () ->
                    assertThat(firstHopDone.tryAcquire(15, TimeUnit.SECONDS))
                        .as("the hops overlap")
                        .isTrue())
            .doesNotThrowAnyException();
      }
      inner.perform(collective, nativeStream);
      if (collective.name().equals("reduction in the node of u5")) {
        firstHopDone.release();
      }
    }

    @Override
    public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
      return new Held(inner.split(partSize, partStride, maxMultiprocessors), firstHopDone);
    }
  }
}
