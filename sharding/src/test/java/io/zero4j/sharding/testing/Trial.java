package io.zero4j.sharding.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Muon;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.settings.ShardingSettings;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/**
 * A run of a {@link Toy} on thread ranks, set up by chained calls. It starts as plain SGD with
 * nothing merged or kept.
 */
public final class Trial {
  /** Gives the samples of one rank in one step, from 0. */
  @FunctionalInterface
  public interface Data {
    List<Toy.Sample> of(int step, int rank);
  }

  private final Toy toy;
  private final int stage;
  private final int ranks;
  private int steps = 4;
  private int accumulation = 1;
  private double clipNorm;
  private Precision precision = Precision.FP32;
  private Optimizer optimizer =
      new Optimizer(new Sgd(0, 0, false), new LearningRateSchedule.Constant(0.5), 0);
  private BucketPolicy buckets = new BucketPolicy(0, 0, 0, 0, Long.MAX_VALUE);
  private Function<ShardingSettings, ComponentFactory> componentFactory =
      _ -> new PlainComponents();
  private UnaryOperator<RankLocation> location = UnaryOperator.identity();
  private BiFunction<RankLocation, MemoryArena, Engine> opener;
  private Data data;

  public Trial(Toy toy, int stage, int ranks) {
    this.toy = toy;
    this.stage = stage;
    this.ranks = ranks;
    this.opener =
        (where, arena) ->
            Engine.open(
                where, toy.units(), settings(), componentFactory.apply(settings()), arena, 1);
    this.data =
        (step, rank) ->
            IntStream.range(0, accumulation)
                .mapToObj(i -> toy.sample((step * ranks + rank) * accumulation + i))
                .toList();
  }

  /** 16-bit compute and wire, with sums in fp32. */
  public static Precision mixed(DataType type, LossScaling scaling) {
    return new Precision(type, DataType.FP32, type, scaling);
  }

  public Trial steps(int value) {
    steps = value;
    return this;
  }

  public Trial accumulation(int value) {
    accumulation = value;
    return this;
  }

  public Trial clipNorm(double value) {
    clipNorm = value;
    return this;
  }

  public Trial precision(Precision value) {
    precision = value;
    return this;
  }

  public Trial optimizer(UpdateRule rule, LearningRateSchedule learningRate, double decay) {
    optimizer = new Optimizer(rule, learningRate, decay);
    return this;
  }

  public Trial muon(Muon muon) {
    optimizer =
        new Optimizer(
            optimizer.rule(), optimizer.learningRate(), optimizer.weightDecay(), Optional.of(muon));
    return this;
  }

  public Trial buckets(BucketPolicy value) {
    buckets = value;
    return this;
  }

  public Trial componentFactory(Function<ShardingSettings, ComponentFactory> value) {
    componentFactory = value;
    return this;
  }

  /** Puts something between the engine and each rank's device or communicator. */
  public Trial location(UnaryOperator<RankLocation> value) {
    location = value;
    return this;
  }

  /** Opens engines in another way than from the exchange, the store and the schedule. */
  public Trial opener(BiFunction<RankLocation, MemoryArena, Engine> value) {
    opener = value;
    return this;
  }

  public Trial data(Data value) {
    data = value;
    return this;
  }

  /** Changes each sample of the present data, knowing its step and rank. */
  public Trial altering(BiFunction<Toy.Sample, List<Integer>, Toy.Sample> change) {
    Data plain = data;
    return data(
        (step, rank) ->
            plain.of(step, rank).stream()
                .map(sample -> change.apply(sample, List.of(step, rank)))
                .toList());
  }

  public Toy toy() {
    return toy;
  }

  public ShardingSettings settings() {
    return new ShardingSettings(stage, precision, accumulation, clipNorm, optimizer, buckets);
  }

  /** Runs {@code body} on every rank. */
  public <T> List<T> onLocations(Function<RankLocation, T> body) {
    return CpuRanks.run(ranks, Duration.ofSeconds(20), plain -> body.apply(location.apply(plain)));
  }

  public Engine open(RankLocation where, MemoryArena arena) {
    return opener.apply(where, arena);
  }

  /** Runs {@code body} with every rank's engine and number. */
  public <T> List<T> onEngines(BiFunction<Engine, Integer, T> body) {
    return onLocations(
        where -> {
          try (Engine engine = open(where, new MemoryArena())) {
            return body.apply(engine, where.world().rank());
          }
        });
  }

  /** One step of a caller's own loop. */
  public StepResult step(Engine engine, int step, int rank) {
    data.of(step, rank).forEach(sample -> toy.run(engine, sample));
    return engine.step();
  }

  /** Trains in a caller's own loop. */
  public History loop() {
    return agreed(
        onEngines(
            (engine, rank) ->
                History.of(
                    engine,
                    toy,
                    IntStream.range(0, steps)
                        .mapToObj(step -> step(engine, step, rank))
                        .toList())));
  }

  /** Trains as a program of declared ops. */
  public History program() {
    return program((_, _) -> {});
  }

  /** The same, calling {@code afterStep} on every rank with the number of the step just issued. */
  public History program(BiConsumer<Engine, Integer> afterStep) {
    return agreed(
        onLocations(
            where -> {
              MemoryArena arena = new MemoryArena();
              List<StepResult> results = new ArrayList<>();
              Program program =
                  toy.program(
                      arena, index -> data.of(results.size(), where.world().rank()).get(index));
              try (Engine engine = open(where, arena)) {
                while (results.size() < steps) {
                  results.add(engine.train(program));
                  afterStep.accept(engine, results.size() - 1);
                }
                return History.of(engine, toy, results);
              }
            }));
  }

  private static History agreed(List<History> histories) {
    assertThat(histories).as("every rank's history").containsOnly(histories.getFirst());
    return histories.getFirst();
  }

  public Reference reference() {
    Reference reference = new Reference(toy, settings());
    for (int step = 0; step < steps; step++) {
      int now = step;
      reference.step(
          IntStream.range(0, ranks)
              .mapToObj(rank -> data.of(now, rank))
              .flatMap(List::stream)
              .toList());
    }
    return reference;
  }

  /** Checks a caller's own loop against one unsharded rank in fp64. */
  public void assertMatches() {
    loop().assertMatches(reference(), precision.compute() == DataType.FP32 ? 2e-5 : 2e-2);
  }
}
