package io.zero4j.graph.op;

/**
 * How tokens choose experts, and which of those this rank computes.
 *
 * @param perToken how many each token takes: those with the largest logits
 * @param normalized whether their weights are scaled to a sum of 1; otherwise they are the softmax
 *     over all experts
 * @param held how many experts are here, from {@code first} on
 */
public record ExpertChoice(int experts, int perToken, boolean normalized, int first, int held) {
  /** With all experts here. */
  public ExpertChoice(int experts, int perToken, boolean normalized) {
    this(experts, perToken, normalized, 0, experts);
  }

  /** With the experts of one of {@code parts} ranks. */
  public ExpertChoice part(int index, int parts) {
    return new ExpertChoice(
        experts, perToken, normalized, index * (experts / parts), experts / parts);
  }

  /** The most rows that a token can give the experts here, which is what buffers have room for. */
  public int rowsPerToken() {
    return Math.min(perToken, held);
  }
}
