package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Muon;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Muon gives the result of one rank that has all matrices, wherever they lie. */
class MuonTest {
  @TempDir Path folder;

  private static Parameter matrix(String name, long rows, long columns) {
    return Parameter.of(name, Initializer.normal(0.3f, 1, name), rows, columns);
  }

  private static Trial trial(int stage, int ranks) {
    ParameterGroup slow = ParameterGroup.DEFAULT.withRateFactor(0.5).withWeightDecay(0);
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("embedding", matrix("e", 9, 8)),
                Toy.unit(
                        "first",
                        matrix("wide", 32, 128),
                        Toy.parameter("b", 7),
                        matrix("tall", 21, 5))
                    .asBlock(),
                Toy.unit(
                        "second",
                        matrix("square", 8, 8).inGroup(slow),
                        matrix("f", 4, 4).frozen(),
                        matrix("row", 1, 64))
                    .asBlock(),
                Toy.unit("third", matrix("alone", 16, 12)).asBlock()));
    return new Trial(toy, stage, ranks)
        .steps(3)
        .accumulation(2)
        .clipNorm(0.05)
        .optimizer(
            new Adam(0.9, 0.95, 1e-6, true, true), new LearningRateSchedule.Constant(0.01), 0.1)
        .muon(new Muon(3, 0.9));
  }

  @ParameterizedTest
  @CsvSource({"0, 1,", "0, 2,", "1, 2,", "2, 3,", "3, 5,", "3, 4, mics_shard_size: 2"})
  void itMatchesTheTextbook(int stage, int ranks, String more) {
    Trial trial = Configured.by(trial(stage, ranks), more == null ? "" : more);
    trial.program().assertMatches(trial.reference(), 5e-5);
  }

  @ParameterizedTest
  @CsvSource({"cpu, 1", "nvme, 0.5"})
  void offloadingAndASkippedStepChangeNoBit(String device, double hostShare) {
    Trial trial =
        trial(3, 2)
            .precision(Trial.mixed(DataType.FP16, LossScaling.fixed(64)))
            .altering(
                (sample, at) ->
                    at.getFirst() == 1 ? new Toy.Sample(Double.NaN, 1, sample.path()) : sample);
    History expected = trial.loop();
    assertThat(expected.weights()).allMatch(Double::isFinite);
    String block = "device: \"%s\", host_share: %s".formatted(device, hostShare);
    assertThat(Offloaded.to(trial, 2, block, "device: \"cpu\"", folder).program())
        .isEqualTo(expected);
  }

  @Test
  void aMatrixHasOneMoment() {
    Trial trial = trial(1, 1);
    long matrices = 32 * 128 + 21 * 5 + 8 * 8 + 64 + 16 * 12;
    trial.onLocations(
        location -> {
          MemoryArena arena = new MemoryArena();
          try (Engine _ = trial.open(location, arena)) {
            return assertThat(arena.footprint().deviceBytes(Category.OPTIMIZER))
                .isBetween(4 * matrices, 6 * matrices);
          }
        });
  }

  @Test
  void aModelWithoutBlocksIsRefused() {
    assertThatThrownBy(new Trial(Toy.chain(5, 6), 0, 1).muon(new Muon(1, 0.9))::loop)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("Unit.asBlock");
  }
}
