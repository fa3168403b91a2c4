package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.testing.Mpirun;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@link Zero#join} in processes of Open MPI's launcher. */
class JoinTest {
  /** One process. */
  static final class Program {
    public static void main(String[] arguments) {
      Toy toy = Toy.tied();
      try (Rank rank = Zero.joinOnCpu()) {
        ZeroConfig config =
            ZeroConfig.builder()
                .stage(2)
                .optimizer("SGD", 0.5)
                .set("zero_optimization.reduce_bucket_size", 1)
                .build();
        try (Engine engine = Zero.engine(toy.units(), config, rank)) {
          if (arguments[0].equals("die") && rank.index() == 1) {
            Runtime.getRuntime().halt(0); // With any other status, mpirun ends the others itself.
          }
          Trial trial =
              new Trial(toy, 2, rank.count())
                  .altering(
                      (sample, at) ->
                          at.get(1) == 1 ? sample.through(0, 2, 1, 4, 3, 5, 7, 6, 0) : sample);
          List<StepResult> steps =
              IntStream.range(0, 4)
                  .mapToObj(step -> trial.step(engine, step, rank.index()))
                  .toList();
          History.of(engine, toy, steps).assertMatches(trial.reference(), 2e-5);
          engine.save(Path.of(arguments[1]), Map.of("from", rank.toString()));
          System.out.println("loaded " + engine.load(Path.of(arguments[1])));
        }
      }
    }
  }

  @TempDir Path folder;

  @Test
  void processesWhoseGradientsComeInDifferentOrdersMatchOneRank() throws Exception {
    assertThat(Mpirun.of(2, Program.class, "train", folder.toString()).succeeded().output())
        .contains("loaded {from=rank 0 of 2}");
  }

  @Test
  void aProcessThatDiesEndsTheOtherAndIsNamed() throws Exception {
    Mpirun run = Mpirun.of(2, Program.class, "die", folder.toString());
    assertThat(run.status()).isNotZero();
    assertThat(run.output()).contains("rank 1 died");
  }

  @Test
  void withoutALauncherItIsTheOnlyRank() {
    Toy toy = Toy.tied();
    try (Rank rank = Zero.joinOnCpu();
        Engine engine =
            Zero.engine(toy.units(), ZeroConfig.builder().optimizer("SGD", 0.5).build(), rank)) {
      assertThat(List.of(rank.index(), rank.count())).containsExactly(0, 1);
      assertThat(rank.gpu()).isEmpty();
      assertThat(new Trial(toy, 0, 1).step(engine, 0, 0).skipped()).isFalse();
    }
  }
}
