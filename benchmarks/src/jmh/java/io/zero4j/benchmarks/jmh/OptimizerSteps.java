package io.zero4j.benchmarks.jmh;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.optim.Adagrad;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateRule;
import java.util.List;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** One fused update of bf16 weights with fp32 masters. */
public class OptimizerSteps extends OnDevice {
  @Param({"AdamW", "SGD", "Lion", "Adagrad"})
  public String optimizer;

  @Override
  Op op() {
    UpdateRule rule =
        switch (optimizer) {
          case "AdamW" -> new Adam(0.9, 0.95, 1e-8, true, true);
          case "SGD" -> new Sgd(0.9, 0, false);
          case "Lion" -> new Lion(0.9, 0.99);
          case "Adagrad" -> new Adagrad(1e-10, 0, 0);
          default -> throw new BadInputException("there is no optimizer " + optimizer);
        };
    Buffer table = arena.reserve(Category.BUFFERS, DataType.FP32, UpdateRule.COEFFICIENTS);
    double[] coefficients = rule.coefficients(100, 1e-4, 0.1);
    for (int i = 0; i < coefficients.length; i++) {
      fill(table.slice(i, 1), coefficients[i], 0);
    }
    List<Buffer> moments =
        IntStream.range(0, rule.moments())
            .mapToObj(_ -> noise(DataType.FP32, ELEMENTS, 1e-4, 0))
            .toList();
    return new Update(
        rule,
        noise(DataType.FP32, 1, 1, 0),
        table,
        new Update.State(
            noise(DataType.BF16), noise(DataType.FP32), moments, noise(DataType.BF16)));
  }

  @Benchmark
  public void update() {
    runAndWait(op);
  }
}
