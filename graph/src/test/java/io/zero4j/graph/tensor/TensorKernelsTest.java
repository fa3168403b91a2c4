package io.zero4j.graph.tensor;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The kernels on general tensors, against their Java bodies. */
@Tag("gpu")
class TensorKernelsTest {
  private static Operand random(Bench bench, DataType type, String sizes, long seed) {
    List<Integer> all = Stream.of(sizes.split(" ")).map(Integer::valueOf).toList();
    return new Operand(bench.random(type, all.stream().reduce(1, (a, b) -> a * b), seed), all);
  }

  private static Op of(
      Bench bench, Term term, boolean maximum, Operand output, Operand... operands) {
    return MapReduce.of(
        term,
        0.7f,
        maximum,
        List.of(operands),
        output,
        count -> bench.zeros(DataType.FP32, count + 1).slice(0, count));
  }

  @ParameterizedTest
  @CsvSource({
    "FP32, 1, 1, 1",
    "FP32, 3 1 7, 1 5 7, 3 5 7",
    "BF16, 3 5 16, 3 5 1, 3 5 16",
    "BF16, 5000 24, 1 24, 1 24",
    "FP32, 700 3 5, 700 1 5, 1 3 1",
    "BF16, 37 1000, 37 1, 37 1",
    "FP32, 300000, 1, 1",
    "FP16, 2 3 4 5 6, 1 3 1 5 1, 2 1 4 1 6"
  })
  void broadcastsAndReductions(DataType type, String left, String right, String result) {
    KernelOracle.checkAll(
        10 * KernelOracle.tolerance(DataType.FP32)
            + (type == DataType.FP32 ? 0 : KernelOracle.tolerance(type)),
        bench ->
            Stream.of(false, true)
                .map(
                    maximum ->
                        of(
                            bench,
                            ScalarFunction.MULTIPLY.value,
                            maximum,
                            random(bench, type, result, 3),
                            random(bench, type, left, 1),
                            random(bench, DataType.FP32, right, 2)))
                .toList());
  }

  @Test
  void everyFunctionAndItsGradients() {
    KernelOracle.checkAll(
        1e-4,
        bench -> {
          Operand a = new Operand(bench.floats(DataType.FP32, 0.1f, 0.7f, 0.9f), List.of(3));
          Operand b = new Operand(bench.floats(DataType.FP32, -1.5f, 0.7f, 1), List.of(3));
          List<Op> ops = new ArrayList<>();
          Stream.of(ScalarFunction.values())
              .flatMap(
                  function -> Stream.concat(Stream.of(function.value), function.gradients.stream()))
              .distinct()
              .forEach(
                  term ->
                      ops.add(
                          of(bench, term, false, random(bench, DataType.FP32, "3", 1), a, b, b)));
          ops.add(new AddToTally(a.buffer().slice(1, 1), bench.doubles(2)));
          return ops;
        });
  }

  @ParameterizedTest
  @CsvSource({"FP32, false, false", "FP32, true, false", "BF16, false, true", "BF16, true, true"})
  void batchedProducts(DataType type, boolean left, boolean right) {
    KernelOracle.check(
        KernelOracle.tolerance(type),
        bench ->
            new BatchedGemm(
                new BatchedGemm.Stack(bench.random(type, 3 * 70 * 19, 1), 70, 19, left),
                new BatchedGemm.Stack(bench.random(type, 3 * 19 * 131, 2), 19, 131, right),
                bench.zeros(type, 3 * 70 * 131)));
  }
}
