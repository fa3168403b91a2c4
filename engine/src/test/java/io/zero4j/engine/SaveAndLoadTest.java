package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.testing.Toy;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Saving and loading through the public API, where it meets every other feature. */
class SaveAndLoadTest {
  private static final String BASE =
      """
      optimizer: {type: "AdamW", params: {lr: 0.05, weight_decay: 0.1}}
      scheduler: {type: "WarmupLR", params: {warmup_max_lr: 0.05, warmup_num_steps: 9}}
      zero_optimization: {stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0, reduce_bucket_size: 1}
      """;

  /** With a frozen parameter, an empty one, and sizes that no number of ranks divides. */
  private final Toy toy =
      new Toy(
          List.of(
              Toy.unit(
                  "a",
                  Toy.parameter("a.w", 1009),
                  Toy.parameter("a.none", 0),
                  Toy.parameter("a.one", 1)),
              Toy.unit("b", Toy.parameter("b.w", 3001), Toy.parameter("b.frozen", 301).frozen()),
              Toy.unit("c", Toy.parameter("c.w", 131))));

  @TempDir Path folder;

  /** Settings as {@code key=value} words, where {@code z.} is {@code zero_optimization.}. */
  private ZeroConfig config(String settings) {
    ZeroConfig.Builder builder = ZeroConfig.parse(BASE).toBuilder();
    for (String word : settings.split(" ")) {
      String key = word.split("=")[0].replaceFirst("^z\\.", "zero_optimization.");
      String value = word.split("=")[1];
      builder.set(
          key,
          value.matches("\\d+")
              ? (Object) Integer.valueOf(value)
              : value.equals("true") ? (Object) true : value);
      if (value.equals("nvme")) {
        builder.set(key.replace("device", "nvme_path"), folder);
      }
    }
    return builder.build();
  }

  /** Returns rank 0's result. */
  private <T> T on(int ranks, String settings, Toy model, BiFunction<Engine, Rank, T> body) {
    AtomicReference<T> result = new AtomicReference<>();
    Zero.spawn(
        ranks,
        rank -> {
          try (Engine engine = Zero.engine(model.units(), config(settings), rank)) {
            T mine = body.apply(engine, rank);
            if (rank.index() == 0) {
              result.set(mine);
            }
          }
        });
    return result.get();
  }

  private <T> T on(int ranks, String settings, BiFunction<Engine, Rank, T> body) {
    return on(ranks, settings, toy, body);
  }

  private List<String> train(Engine engine, Rank rank, int from, int to) {
    List<String> figures = new ArrayList<>();
    for (int step = from; step < to; step++) {
      toy.run(engine, toy.sample(step * rank.count() + rank.index()));
      StepResult result = engine.step();
      figures.add(
          List.of(
                  result.step(),
                  result.loss(),
                  result.gradientNorm(),
                  result.learningRate(),
                  result.lossScale())
              .toString());
    }
    return figures;
  }

  private List<Float> state(Engine engine, int moments) {
    List<Float> values = new ArrayList<>();
    for (Parameter parameter : toy.parameters()) {
      for (int index = 0; index <= (parameter.isFrozen() ? 0 : moments); index++) {
        engine
            .state()
            .read(
                parameter,
                new Quantity(index),
                (_, chunk) -> IntStream.range(0, chunk.length).forEach(i -> values.add(chunk[i])));
      }
    }
    return values;
  }

  private List<Float> saved(int ranks, String settings, Path checkpoint) {
    return on(
        ranks,
        settings,
        (engine, rank) -> {
          train(engine, rank, 0, 3);
          engine.save(checkpoint, Map.of("position", "é 3"));
          return state(engine, 2);
        });
  }

  @ParameterizedTest
  @CsvSource({
    "4, z.stage=3, 3, z.stage=1",
    "4, z.stage=3, 12, z.stage=2",
    "12, z.stage=3, 1, z.stage=0",
    "3, z.stage=0, 2, z.stage=3 z.offload_optimizer.device=nvme z.offload_param.device=nvme",
    "2, z.stage=3 z.offload_optimizer.device=nvme z.offload_param.device=cpu, 4, z.stage=3 z.mics_shard_size=2",
    "4, z.stage=3 z.mics_shard_size=2 bf16.enabled=true, 3, z.stage=2 z.offload_optimizer.device=cpu bf16.enabled=true"
  })
  void anyRanksStageAndStoreGetTheSameWeightsAndMoments(
      int before, String saving, int after, String loading) {
    Path checkpoint = folder.resolve("saved");
    List<Float> expected = saved(before, saving, checkpoint);
    for (int rank = 0; rank < before; rank++) {
      assertThat(checkpoint.resolve("rank-" + rank + ".safetensors").toFile().length())
          .isGreaterThan(4096);
    }
    List<Float> loaded =
        on(
            after,
            loading,
            (engine, _) -> {
              assertThat(engine.load(checkpoint)).isEqualTo(Map.of("position", "é 3"));
              return state(engine, 2);
            });
    assertThat(loaded).isEqualTo(expected);
  }

  /** The loading engine has trained on other data, so a stale copy or counter would show. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "z.stage=1",
        "z.stage=3 fp16.enabled=true fp16.initial_scale_power=17 fp16.loss_scale_window=2",
        "z.stage=3 bf16.enabled=true z.offload_optimizer.device=nvme",
        "z.stage=3 bf16.enabled=true runtime.ranks_per_node=2 z.zero_hpz_partition_size=2 z.zero_quantized_weights=true z.zero_quantized_gradients=true z.zeropp_loco_param.reset_T=4"
      })
  void tenStepsEqualFiveALoadAndFiveMore(String settings) {
    Path checkpoint = folder.resolve("saved");
    List<Object> unbroken =
        on(
            4,
            settings,
            (engine, rank) -> {
              train(engine, rank, 0, 5);
              engine.checkpoints().reserve(4096); // Pieces then straddle windows.
              engine.save(checkpoint, Map.of());
              return List.of(train(engine, rank, 5, 10), state(engine, 2));
            });
    List<Object> resumed =
        on(
            4,
            settings,
            (engine, rank) -> {
              train(engine, rank, 20, 22);
              engine.forward(toy.units().getFirst()).close();
              engine.load(checkpoint);
              return List.of(train(engine, rank, 5, 10), state(engine, 2));
            });
    assertThat(resumed).isEqualTo(unbroken);
  }

  @Test
  void aLoadBetweenReplayedStepsTakesEffect() {
    Path checkpoint = folder.resolve("saved");
    Zero.spawn(
        2,
        rank -> {
          MemoryArena arena = new MemoryArena();
          Program program = toy.program(arena, _ -> toy.sample(rank.index()));
          try (Engine engine =
              EngineFactory.open(
                  rank.location(), toy.units(), rank.resolve(config("z.stage=3")), arena, 1)) {
            Supplier<List<Double>> four =
                () -> IntStream.range(0, 4).mapToObj(_ -> engine.train(program).loss()).toList();
            four.get();
            engine.save(checkpoint, Map.of());
            List<Double> first = four.get();
            engine.load(checkpoint);
            assertThat(four.get()).isEqualTo(first).doesNotHaveDuplicates();
            assertThat(engine.diagnostics().report()).containsEntry("replayed", true);
          }
        });
  }

  @Test
  void weightsLoadedAloneSurviveAStepAtRateZero() {
    Path checkpoint = folder.resolve("saved");
    saved(2, "z.stage=3 bf16.enabled=true", checkpoint);
    List<Float> expected = new ArrayList<>();
    for (Parameter parameter : toy.parameters()) {
      Checkpoint.open(checkpoint)
          .readWeights(
              parameter,
              (_, chunk) -> IntStream.range(0, chunk.length).forEach(i -> expected.add(chunk[i])));
    }
    ZeroConfig still =
        ZeroConfig.builder().stage(2).precision(DataType.BF16).optimizer("SGD", 0).build();
    Zero.spawn(
        3,
        rank -> {
          try (Engine engine = Zero.engine(toy.units(), still, rank)) {
            assertThatThrownBy(() -> engine.load(checkpoint))
                .isInstanceOf(BadInputException.class)
                .hasMessageContainingAll("adam", "sgd");
            engine.loadWeights(checkpoint);
            assertThat(train(engine, rank, 0, 1).getFirst()).startsWith("[1,");
            assertThat(state(engine, 0)).isEqualTo(expected);
          }
        });
  }

  @ParameterizedTest
  @CsvSource({
    "flip, rank-1.safetensors, fails its checksum",
    "header, rank-2.safetensors, its header",
    "truncate, rank-0.safetensors, bytes in place of",
    "remove, rank-2.safetensors, is missing",
    "remove, manifest.json, not a whole checkpoint",
    "flip, manifest.json, damaged"
  })
  void damageIsRefusedByNameOnAllRanksAndChangesNothing(String harm, String name, String words)
      throws IOException {
    Path checkpoint = folder.resolve("saved");
    saved(3, "z.stage=3", checkpoint);
    Path file = checkpoint.resolve(name);
    byte[] bytes = Files.readAllBytes(file);
    switch (harm) {
      case "remove" -> Files.delete(file);
      case "truncate" -> Files.write(file, Arrays.copyOf(bytes, bytes.length - 1));
      default -> {
        bytes[harm.equals("flip") ? bytes.length - 9 : 20] ^= 1;
        Files.write(file, bytes);
      }
    }
    on(
        4,
        "z.stage=2",
        (engine, _) -> {
          List<Float> before = state(engine, 2);
          assertThatThrownBy(() -> engine.load(checkpoint))
              .isInstanceOf(BadInputException.class)
              .hasMessageContainingAll(name, words);
          return assertThat(state(engine, 2)).isEqualTo(before);
        });
  }

  @Test
  void aRanksFileIsOneThatSafetensorsReads() throws IOException {
    Path checkpoint = folder.resolve("saved");
    saved(2, "z.stage=3", checkpoint);
    byte[] file = Files.readAllBytes(checkpoint.resolve("rank-1.safetensors"));
    int header = (int) ByteBuffer.wrap(file).order(ByteOrder.LITTLE_ENDIAN).getLong();
    long end = 0;
    for (JsonNode tensor : new ObjectMapper().readTree(file, Long.BYTES, header)) {
      if (tensor.has("dtype")) {
        assertThat(tensor.get("dtype").asText()).isEqualTo("F32");
        assertThat(tensor.at("/data_offsets/0").asLong()).isEqualTo(end);
        end += Float.BYTES * tensor.at("/shape/0").asLong();
        assertThat(tensor.at("/data_offsets/1").asLong()).isEqualTo(end);
      }
    }
    assertThat(Long.BYTES + header + end).isEqualTo(file.length);
  }

  @Test
  void anotherModelIsRefusedByName() {
    Path checkpoint = folder.resolve("saved");
    saved(1, "z.stage=0", checkpoint);
    Toy wider = new Toy(List.of(Toy.unit("a", Toy.parameter("a.w", 1010))));
    assertThatThrownBy(() -> on(2, "z.stage=1", wider, (engine, _) -> engine.load(checkpoint)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("another model", "a.w[1009]", "a.w[1010]");
  }

  @Test
  void aSaveIsRefusedInTheMiddleOfAStepOverAnotherAndUnderTwoNames() {
    Path checkpoint = folder.resolve("saved");
    saved(1, "z.stage=0", checkpoint);
    on(
        2,
        "z.stage=2",
        (engine, rank) -> {
          assertThatThrownBy(() -> engine.save(checkpoint, Map.of()))
              .hasMessageContaining("never replaces");
          assertThatThrownBy(() -> engine.save(folder.resolve("of" + rank.index()), Map.of()))
              .hasMessageContainingAll("of0", "of1");
          toy.run(engine, toy.sample(0));
          assertThatThrownBy(() -> engine.save(folder.resolve("new"), Map.of()))
              .hasMessageContaining("middle of a step");
          return engine.step();
        });
    assertThat(folder.toFile().list()).containsExactly("saved");
  }

  @Test
  void aSaveOnOneRankAloneIsNamed() {
    assertThatThrownBy(
            () ->
                on(
                    2,
                    "z.stage=1 runtime.timeout_seconds=2",
                    (engine, rank) -> {
                      if (rank.index() == 0) {
                        engine.save(folder.resolve("saved"), Map.of());
                      }
                      return rank;
                    }))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("saving of a checkpoint", "rank 1");
  }
}
