package io.zero4j.trainer.job;

import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.models.NamePatterns;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.program.MicroBatch;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;

/**
 * What a model computes, as the text of its forward pass's ops. Configs that spell one model in two
 * ways give the same text, so nobody else needs to know the defaults and aliases of their keys. The
 * arena is never committed, and nothing runs.
 */
final class ForwardOps implements MicroBatch {
  private final MemoryArena arena = new MemoryArena();
  private final List<String> ops = new ArrayList<>();

  private ForwardOps() {}

  /** The ops for one token, without dropout, of the model that a {@code config.json} describes. */
  static List<String> of(String configJson, String source) {
    ForwardOps batch = new ForwardOps();
    ModelOptions plain =
        new ModelOptions(0, OptionalDouble.of(0), NamePatterns.NONE, NamePatterns.NONE);
    Models.fromConfig(configJson, source, plain)
        .pass(batch.arena, DataType.FP32, 1, 1, false)
        .evaluate(batch);
    return batch.ops;
  }

  @Override
  public Lease forward(Unit unit) {
    Map<Parameter, Buffer> weights = new HashMap<>();
    return new Lease() {
      @Override
      public Buffer weights(Parameter parameter) {
        return weights.computeIfAbsent(
            parameter, _ -> reserve(DataType.FP32, parameter.paddedElements()));
      }

      @Override
      public Gradient gradient(Parameter parameter) {
        throw new IllegalStateException("a forward lease has no gradients");
      }

      @Override
      public void close() {}
    };
  }

  @Override
  public Lease backward(Unit unit) {
    throw new IllegalStateException("evaluation has no backward pass");
  }

  @Override
  public Lease gradients(Unit unit) {
    return backward(unit);
  }

  @Override
  public void launch(Op op) {
    ops.add(op.toString());
  }

  @Override
  public Buffer lossFactor() {
    return reserve(DataType.FP32, 1);
  }

  @Override
  public Buffer tally() {
    return reserve(DataType.FP64, 2);
  }

  private Buffer reserve(DataType type, long elements) {
    return arena.reserve(Category.BUFFERS, type, elements);
  }
}
