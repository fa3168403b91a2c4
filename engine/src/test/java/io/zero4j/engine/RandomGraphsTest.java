package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.config.ResolvedConfig;
import io.zero4j.graph.Dag;
import io.zero4j.graph.Model;
import io.zero4j.graph.compile.Collator;
import io.zero4j.graph.compile.CompiledGraph;
import io.zero4j.graph.compile.InputLayout;
import io.zero4j.graph.compile.InputPipeline;
import io.zero4j.graph.rewrite.ActivationCheckpointing;
import io.zero4j.graph.rewrite.ActivationPolicy;
import io.zero4j.graph.testing.RandomGraphs;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.program.Program;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Random graphs on the real engine, with its streams, under the race checker. */
class RandomGraphsTest {
  private static final int ROWS = 2;

  static LongStream seeds() {
    return LongStream.range(100, 130);
  }

  /** A lone rank runs weight gradients aside; two at stage 3 take turns in slots. */
  @ParameterizedTest
  @MethodSource("seeds")
  void thePlannedProgramEqualsOneWithNoBufferShared(long seed) {
    Model model = RandomGraphs.model(seed);
    int ranks = seed % 3 == 0 ? 2 : 1;
    ZeroConfig config =
        ZeroConfig.parse(
            """
            {"gradient_accumulation_steps": 2, "optimizer": {"type": "SGD", "params": {"lr": 0.02}}, "bf16": {"enabled": %s},
             "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0, "stage3_max_reuse_distance": 0}}
            """
                .formatted(seed % 4 == 0));
    Dag graph =
        seed % 2 == 0
            ? model.loss()
            : ActivationCheckpointing.apply(
                model.loss(),
                ActivationPolicy.recomputing(true),
                DataType.FP32,
                1,
                new MemoryArena());
    Zero.spawn(
        ranks,
        rank ->
            assertThat(train(model, graph, config, rank, true))
                .hasSizeGreaterThan(3)
                .isEqualTo(train(model, model.loss(), config, rank, false)));
  }

  /** The losses of three steps, and then all weights. */
  private static List<Double> train(
      Model model, Dag graph, ZeroConfig config, Rank rank, boolean planned) {
    ResolvedConfig resolved = rank.resolve(config);
    DataType type = resolved.sharding().precision().compute();
    MemoryArena arena = new MemoryArena();
    InputLayout layout = new InputLayout(ROWS, List.of(graph));
    Buffer input = arena.reserve(Category.ACTIVATIONS, DataType.INT32, layout.words());
    CompiledGraph compiled = new CompiledGraph(graph, model.units(), type, layout, true);
    CompiledGraph.Bound pass =
        planned
            ? compiled.in(
                arena.reserve(Category.ACTIVATIONS, DataType.UINT8, compiled.bytes()), input)
            : compiled.unshared(arena, input);
    InputPipeline.Reader reader =
        (pinned, first) -> {
          Collator collator = new Collator(layout, graph, type);
          collator.write(
              collator.read(
                  RandomGraphs.examples(layout.shapes()), LongStream.range(first, first + ROWS)),
              pinned);
          layout.writeKeys(pinned, ROWS, 1, first);
        };
    Program program =
        new InputPipeline(
            input,
            pass::run,
            reader,
            new InputPipeline.Share(rank.index(), rank.count(), ROWS),
            arena);
    List<Double> figures = new ArrayList<>();
    try (Engine engine =
        EngineFactory.open(rank.location(), model.units().all(), resolved, arena, 1)) {
      for (int step = 0; step < 3; step++) {
        StepResult result = engine.train(program);
        assertThat(result.skipped()).isFalse();
        figures.add(result.loss());
      }
      for (Parameter parameter :
          model.parameters().stream().filter(each -> !each.isEncoded()).toList()) {
        engine.readWeights(
            parameter,
            (_, values) ->
                IntStream.range(0, values.length).forEach(i -> figures.add((double) values[i])));
      }
    }
    return figures;
  }
}
