package io.zero4j.graph.rewrite;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.CountedCrossEntropy;
import io.zero4j.graph.node.LinearCrossEntropy;

/**
 * Skips the head for prompts and padding.
 *
 * @param most no sample has more labels that count
 */
public record SkipUncounted(int most) implements Rewriter.Rule {
  @Override
  public Value apply(Value value, Rewriter graph) {
    return value.node() instanceof LinearCrossEntropy head
            && most < value.inputs().getLast().shape().elements()
        ? value.with(new CountedCrossEntropy(head, most), value.inputs())
        : value;
  }
}
