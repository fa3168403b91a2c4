package io.zero4j.graph;

import io.zero4j.graph.op.Nonlinearity;
import io.zero4j.graph.sequence.Recurrence;
import io.zero4j.graph.sequence.RecurrentCell;
import io.zero4j.sharding.Parameter;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Backpropagation through time, against finite differences. DL4J is the oracle for masks. */
class RecurrenceTest {
  private static final int STEPS = 5;
  private static final int WIDTH = 3;

  @ParameterizedTest
  @CsvSource({
    "SIMPLE, TANH, false",
    "LSTM, TANH, false",
    "LSTM, IDENTITY, true",
    "PEEPHOLE_LSTM, SOFTSIGN, false"
  })
  void theGradientIsTheSlopeOfTheLoss(
      RecurrentCell.Kind kind, Nonlinearity.Kind activation, boolean hardGates) {
    RecurrentCell cell =
        new RecurrentCell(kind, WIDTH, new Nonlinearity(activation, 0.3f), hardGates);
    Layers net = Layers.seeded(3);
    int peepholes = kind == RecurrentCell.Kind.PEEPHOLE_LSTM ? 3 : 0;
    Parameter weights = net.matrix("recurrent", cell.blocksWidth() + peepholes, WIDTH);
    Recurrence node = new Recurrence(cell, weights, true, null);
    Value inputs = net.linear("input", net.input("numbers", STEPS, 4), cell.blocksWidth());
    Value result = net.apply("it", node, inputs);
    Model model = Model.of(result, result.times(net.input("weights", STEPS, WIDTH)));
    try (GraphRun exact = new GraphRun(model, false);
        GraphRun probe = new GraphRun(model, false)) {
      exact.train();
      exact.assertGradientsAreSlopes(model.parameters(), probe, probe::train, 3e-7);
    }
  }
}
