package io.zero4j.models.decoder;

import io.zero4j.models.layer.Norm;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;
import java.util.function.UnaryOperator;

/**
 * Where a block's forward pass works, and what it leaves for backward. The outputs of the norms and
 * of the activation are shared by all blocks, since backward writes them again.
 *
 * @param angles the shared rotary table, which is empty where positions are learnt
 * @param input the residual stream before the block, under its norm
 * @param middle the residual stream after attention, under its norm
 * @param wide the activation's input, which backward overwrites once it has read it
 * @param hidden the activation's output
 */
record Activations(
    Buffer angles,
    Norm.Site input,
    AttentionForward attention,
    Norm.Site middle,
    Buffer wide,
    Buffer hidden) {
  AttentionShape shape() {
    return attention.shape();
  }

  /** The same memory, for a block with another input. */
  Activations withInput(Buffer other) {
    Norm.Site site = new Norm.Site(other, input.statistics(), input.output());
    return new Activations(angles, site, attention, middle, wide, hidden);
  }

  /** The start of the same memory, for one sequence of {@code length}. */
  Activations forOneSequence(int length) {
    AttentionShape shape = shape();
    long tokens = (long) shape.batch() * shape.length();
    UnaryOperator<Buffer> start = all -> all.slice(0, all.elements() / tokens * length);
    UnaryOperator<Norm.Site> site =
        all ->
            new Norm.Site(
                start.apply(all.input()), start.apply(all.statistics()), start.apply(all.output()));
    return new Activations(
        angles.slice(0, angles.elements() / shape.length() * length),
        site.apply(input),
        new AttentionForward(
            new AttentionShape(1, length, shape.heads(), shape.keyHeads(), shape.headSize()),
            start.apply(attention.packed()),
            start.apply(attention.output()),
            start.apply(attention.statistics())),
        site.apply(middle),
        start.apply(wide),
        start.apply(hidden));
  }
}
