package io.zero4j.engine;

import static io.zero4j.runtime.memory.Category.GRADIENTS;
import static io.zero4j.runtime.memory.Category.OPTIMIZER;
import static io.zero4j.runtime.memory.Category.PARAMETERS;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.optim.Adagrad;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Offloading with streams and graphs changes no bit of any result. */
class OffloadTest {
  private static final String CPU = "device: \"cpu\"";
  private static final String NVME = "device: \"nvme\"";
  private static final String ALL_ON_NVME = NVME + ", max_in_cpu: 0";

  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource({"1, cpu", "1, nvme", "2, cpu", "2, nvme", "3, cpu", "3, nvme"})
  void eachOfFourMicroBatchesCountsOnce(int stage, String device) {
    Trial trial = new Trial(Offloaded.toy(), stage, 2).steps(2).accumulation(4);
    String block = "device: \"" + device + "\"";
    Offloaded.to(trial, 2, block, block + ", max_in_cpu: 0", folder).assertMatches();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          1 | 2 | device: "cpu", host_share: 0                      | device: "none"
          2 | 1 | device: "cpu", host_share: 0.5                    | device: "none"
          2 | 3 | device: "nvme", host_share: 0.5                   | device: "none"
          3 | 1 | device: "cpu", host_share: 0                      | device: "cpu"
          3 | 1 | device: "cpu"                                     | device: "cpu"
          3 | 2 | device: "cpu", ratio: 0.4, host_share: 0.5        | device: "cpu"
          3 | 2 | device: "cpu", gradient_ratio: 0.5                | device: "none"
          3 | 1 | device: "none"                                    | device: "nvme", max_in_cpu: 0
          3 | 1 | device: "cpu", pin_memory: false, host_share: 0.5 | device: "cpu", pin_memory: false
          3 | 1 | device: "nvme", buffer_count: 0, host_share: 0.5  | device: "nvme", max_in_cpu: 0
          3 | 3 | device: "nvme"                                    | device: "nvme", max_in_cpu: 3000
          """)
  void replayedStepsEqualThoseOfThePlainStore(
      int stage, int ranks, String optimizer, String param) {
    Trial fp32 = Offloaded.plain(stage, ranks).steps(3);
    Trial fp16 =
        Offloaded.plain(stage, ranks)
            .steps(5)
            .accumulation(2)
            .precision(Trial.mixed(DataType.FP16, new LossScaling(64, 1, 1, false, 1)))
            .altering(
                (sample, at) ->
                    at.equals(List.of(2, 0))
                        ? new Toy.Sample(Double.NaN, 1, sample.path())
                        : sample);
    for (Trial trial : List.of(fp32, fp16)) {
      History expected = trial.program();
      assertThat(expected.norms().get(2).isNaN())
          .as("step 3 overflows")
          .isEqualTo(trial.equals(fp16));
      assertThat(Offloaded.to(trial, ranks, optimizer, param, folder).program())
          .isEqualTo(expected);
    }
  }

  @Test
  void theHostHasEveryOptimizer() {
    for (UpdateRule rule :
        List.of(new Sgd(0.9, 0, true), new Lion(0.9, 0.99), new Adagrad(1e-10, 0, 0.1))) {
      Trial trial =
          new Trial(Offloaded.toy(), 3, 1)
              .precision(Trial.mixed(DataType.BF16, LossScaling.NONE))
              .optimizer(rule, new LearningRateSchedule.Constant(0.01), 0.1);
      History expected = trial.loop();
      assertThat(Offloaded.to(trial, 1, CPU, CPU, folder).loop()).isEqualTo(expected);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "mics_shard_size: 2,"})
  void aStepMayBeShorterOrLongerThanConfigured(String groups) {
    Toy toy = Offloaded.toy();
    Trial trial =
        new Trial(toy, 3, 4)
            .steps(3)
            .accumulation(2)
            .data(
                (step, rank) ->
                    IntStream.rangeClosed(0, step)
                        .mapToObj(i -> toy.sample(12 * step + 3 * rank + i))
                        .toList());
    Offloaded.to(trial, 4, NVME, CPU, folder, groups).assertMatches();
  }

  @Test
  void quantizedCommunicationGivesTheSameBitsWhereverStateLives() {
    String[] modes = {
      "zero_quantized_weights: true,",
      "zero_quantized_gradients: true,",
      "zero_quantized_nontrainable_weights: true,",
      "zero_hpz_partition_size: 2,"
    };
    Trial trial =
        Offloaded.plain(3, 4).steps(3).precision(Trial.mixed(DataType.BF16, LossScaling.NONE));
    History expected = Offloaded.to(trial, 4, "", "", folder, modes).program();
    assertThat(
            Offloaded.to(trial, 4, NVME + ", host_share: 0.5", ALL_ON_NVME, folder, modes)
                .program())
        .isEqualTo(expected);
  }

  @Test
  void readingWeightsBetweenReplaysRepeatsNoUpdate() {
    Trial trial = Offloaded.plain(3, 1).steps(5);
    History expected = trial.program();
    Parameter any = trial.toy().parameters().getFirst();
    assertThat(
            Offloaded.to(trial, 1, CPU + ", host_share: 0.5", CPU, folder)
                .program((engine, _) -> engine.readWeights(any, (_, _) -> {})))
        .isEqualTo(expected);
  }

  @Test
  void aParameterOnDiskIsWrittenWithoutTouchingItsNeighbours() {
    Trial trial = Offloaded.to(Offloaded.plain(3, 2), 2, NVME, ALL_ON_NVME, folder);
    List<Parameter> parameters = trial.toy().parameters();
    Parameter large = parameters.get(1);
    Parameter neighbour = parameters.get(2);
    trial.onEngines(
        (engine, rank) -> {
          trial.step(engine, 0, rank);
          for (Quantity quantity : List.of(Quantity.WEIGHTS, Quantity.moment(1))) {
            float[] before = read(engine, large, quantity);
            engine.state().write(neighbour, quantity, Initializer.constant(3));
            assertThat(read(engine, large, quantity)).isEqualTo(before).doesNotContain(3);
            engine.state().write(large, quantity, Initializer.constant(2));
            assertThat(read(engine, neighbour, quantity)).containsOnly(3);
          }
          try (Lease lease = engine.forward(trial.toy().units().get(1))) {
            return assertThat(Toy.values(lease.weights(large))).containsOnly(2);
          }
        });
  }

  private static float[] read(Engine engine, Parameter parameter, Quantity quantity) {
    float[] all = new float[(int) parameter.elements()];
    engine
        .state()
        .read(
            parameter,
            quantity,
            (first, values) -> System.arraycopy(values, 0, all, (int) first, values.length));
    return all;
  }

  @Test
  void theLedgerCountsEachByteWhereItIs() {
    long each = 1 << 15;
    Footprint host = footprint(each, CPU, CPU);
    assertThat(List.of(PARAMETERS, GRADIENTS, OPTIMIZER))
        .allMatch(category -> host.deviceBytes(category) == 0);
    assertThat(host.hostBytes(PARAMETERS)).isEqualTo(2 * 10 * each);
    assertThat(host.hostBytes(GRADIENTS)).isEqualTo(4 * 10 * each);
    assertThat(host.hostBytes(OPTIMIZER)).isEqualTo(12 * 10 * each);
    assertThat(host.diskBytes()).isZero();

    Footprint disk = footprint(each, NVME + ", ratio: 0.4", NVME + ", max_in_cpu: " + 3 * each);
    assertThat(disk.diskBytes(OPTIMIZER)).isEqualTo(12 * 4 * each);
    assertThat(disk.deviceBytes(OPTIMIZER)).isEqualTo(12 * 6 * each);
    assertThat(disk.hostBytes(PARAMETERS)).isEqualTo(2 * 3 * each);
    assertThat(disk.diskBytes(PARAMETERS)).isEqualTo(2 * 7 * each);
  }

  private Footprint footprint(long each, String optimizer, String param) {
    Unit[] units = new Unit[10];
    Arrays.setAll(units, i -> Toy.unit("u" + i, Toy.parameter("w" + i, each)));
    Trial trial =
        new Trial(new Toy(List.of(units)), 3, 1)
            .precision(Trial.mixed(DataType.BF16, LossScaling.NONE))
            .optimizer(
                Offloaded.plain(3, 1).settings().optimizer().rule(),
                new LearningRateSchedule.Constant(0),
                0);
    return Offloaded.to(trial, 1, optimizer, param, folder)
        .onEngines((engine, _) -> engine.diagnostics().footprint())
        .getFirst();
  }
}
