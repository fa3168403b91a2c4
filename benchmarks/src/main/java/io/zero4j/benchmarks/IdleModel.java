package io.zero4j.benchmarks;

import io.zero4j.config.Context;
import io.zero4j.engine.EngineFactory;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.stream.IntStream;

/**
 * An engine on one rank whose layers compute nothing, so that a step is all transfers and updates.
 */
final class IdleModel implements AutoCloseable {
  private static final int LAYERS = 16;

  private final List<Unit> units;
  private final Engine engine;

  /** AdamW over bf16 weights at stage 3, with the offloading that {@code config} asks for. */
  IdleModel(Device device, long parameters, ZeroConfig.Builder config) {
    if (parameters < 1 << 20) {
      throw new BadInputException(
          "--parameters is " + parameters + ", too few to time: give at least " + (1 << 20));
    }
    units =
        IntStream.range(0, LAYERS).mapToObj(i -> layer("layer " + i, parameters / LAYERS)).toList();
    config
        .stage(3)
        .precision(DataType.BF16)
        .optimizer("AdamW", 1e-4)
        .set("zero_optimization.stage3_param_persistence_threshold", 0);
    engine =
        EngineFactory.open(
            new RankLocation(device, new SilentCommunicator(Group.world(0, 1)), 1),
            units,
            config.build().resolve(Context.library(1, device.kind() == Device.Kind.CUDA)),
            new MemoryArena(),
            1);
    step(true);
  }

  private static Unit layer(String name, long elements) {
    return Unit.of(name, List.of(Parameter.of(name, Initializer.normal(0.02f, 1, name), elements)));
  }

  /** Runs a step to its end. The gradients are those that the first step left in their slots. */
  void step() {
    step(false);
  }

  private void step(boolean first) {
    units.forEach(unit -> engine.forward(unit).close());
    for (Unit unit : units.reversed()) {
      try (Lease lease = engine.backward(unit)) {
        Buffer gradient = lease.gradient(unit.parameters().getFirst()).buffer();
        if (first) {
          engine
              .lanes()
              .issue(Lane.COMPUTE, new Gaussian.Fill(new Gaussian(0, 0.01f, 1), 0, gradient));
        }
      }
    }
    if (engine.step().skipped()) {
      throw new RunFailedException("the benchmark's step was skipped, so its time means nothing");
    }
    engine.diagnostics().report();
  }

  @Override
  public void close() {
    engine.close();
  }
}
