package io.zero4j.graph.sequence;

import io.zero4j.graph.op.Nonlinearity;

/**
 * What a recurrent layer does in one time step. Its recurrent weights have a row for each unit of
 * each block: for an LSTM the candidate, then the forget, output and input gates. Peepholes are
 * three more rows, one for each gate.
 *
 * @param hardGates whether the gates' sigmoid is the one of straight lines
 */
public record RecurrentCell(Kind kind, int width, Nonlinearity activation, boolean hardGates) {
  /** The equations. */
  public enum Kind {
    SIMPLE,
    LSTM,
    PEEPHOLE_LSTM
  }

  /** The width of a step's preactivations. */
  public int blocksWidth() {
    return blocks() * width;
  }

  Nonlinearity gate() {
    return Nonlinearity.of(hardGates ? Nonlinearity.Kind.HARD_SIGMOID : Nonlinearity.Kind.SIGMOID);
  }

  int blocks() {
    return hasMemory() ? 4 : 1;
  }

  boolean hasMemory() {
    return kind != Kind.SIMPLE;
  }

  boolean hasPeepholes() {
    return kind == Kind.PEEPHOLE_LSTM;
  }

  /** The weights without the peepholes. */
  long matrixElements() {
    return (long) blocksWidth() * width;
  }

  int peepholeElements() {
    return hasPeepholes() ? 3 * width : 0;
  }
}
