package io.zero4j.graph.sequence;

import io.zero4j.graph.op.Nonlinearity;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The recurrent kernels against their Java bodies. Widths of 64 and more are persistent ones. */
@Tag("gpu")
class RecurrentKernelsTest {
  @ParameterizedTest
  @CsvSource({
    "FP32, SIMPLE, LEAKY_RELU, false, 3, 5, 7, true",
    "FP32, LSTM, HARD_TANH, true, 5, 6, 10, true",
    "FP32, PEEPHOLE_LSTM, TANH, false, 9, 4, 52, true",
    "BF16, LSTM, TANH, false, 3, 1, 64, false",
    "FP16, PEEPHOLE_LSTM, TANH, false, 21, 7, 320, true",
    "BF16, PEEPHOLE_LSTM, TANH, false, 100, 5, 512, true",
    "BF16, LSTM, TANH, false, 128, 6, 1024, false"
  })
  void forwardAndBackward(
      DataType type,
      RecurrentCell.Kind kind,
      Nonlinearity.Kind activation,
      boolean hardGates,
      int rows,
      int steps,
      int width,
      boolean masked) {
    RecurrentCell cell =
        new RecurrentCell(kind, width, new Nonlinearity(activation, 0.3f), hardGates);
    KernelOracle.checkAll(
        2 * KernelOracle.tolerance(type), bench -> ops(bench, type, cell, rows, steps, masked));
  }

  @Tag("nvidia-kernels")
  @Test
  void aNarrowCellInSixteenBitsRunsStepByStep() {
    forwardAndBackward(
        DataType.BF16, RecurrentCell.Kind.LSTM, Nonlinearity.Kind.TANH, false, 9, 4, 40, false);
  }

  @ParameterizedTest
  @CsvSource({"FP32, 3, 5", "BF16, 300, 24"})
  void movesOfSteps(DataType type, int rows, int width) {
    int steps = 6;
    KernelOracle.checkAll(
        0,
        bench -> {
          List<Op> ops = new ArrayList<>();
          for (MoveSteps.Move move : MoveSteps.Move.values()) {
            long from = (long) rows * (move == MoveSteps.Move.TO_LAST ? 1 : steps);
            long to = (long) rows * (move == MoveSteps.Move.LAST ? 1 : steps);
            for (Buffer mask : Arrays.asList(null, mask(bench, type, rows * steps))) {
              ops.add(
                  new MoveSteps(
                      move,
                      steps,
                      width,
                      bench.random(type, from * width, 1),
                      mask,
                      bench.random(type, to * width, 2),
                      bench.zeros(DataType.INT32, to)));
            }
          }
          return ops;
        });
  }

  private static Buffer mask(Bench bench, DataType type, int elements) {
    float[] flags = new float[elements];
    for (int i = 0; i < flags.length; i++) {
      flags[i] = i % 11 % 4 == 2 ? 0 : 1;
    }
    return bench.floats(type, flags);
  }

  /** The same each time, and perhaps none. */
  private static Buffer floats(Bench bench, long count) {
    return bench.random(DataType.FP32, count + 1, 4).slice(0, count);
  }

  private static List<Op> ops(
      Bench bench, DataType type, RecurrentCell cell, int rows, int steps, boolean masked) {
    long state = (long) rows * cell.width();
    long memory = cell.hasMemory() ? state : 0;
    long all = cell.blocks() * state * steps;
    Buffer weights = bench.random(type, cell.matrixElements() + cell.peepholeElements(), 1);

    UnrolledCell over =
        new UnrolledCell(
            cell,
            rows,
            steps,
            weights,
            masked ? mask(bench, type, rows * steps) : null,
            bench.zeros(type, all),
            floats(bench, memory * steps));
    return List.of(
        new Pointwise(
            Pointwise.Formula.SCALE, weights, (float) (1 / Math.sqrt(cell.width())), weights),
        RecurrentForward.of(
            over,
            bench.random(type, all, 2),
            bench.zeros(type, state * steps),
            bench.random(type, state, 3),
            floats(bench, memory),
            bench::zeros),
        new RecurrentBackward(
            over,
            over.mask(),
            bench.random(type, state * steps, 5),
            bench.zeros(type, all),
            floats(bench, (long) rows * cell.peepholeElements()),
            RecurrentBackward.Carried.of(over, bench::zeros)));
  }
}
