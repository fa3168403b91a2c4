package io.zero4j.models.layer;

import io.zero4j.models.op.CrossEntropy;
import io.zero4j.models.op.TallyLosses;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The logits and their loss, forward and backward at once. It takes the tokens in chunks, so that
 * all logits never exist together.
 */
public final class Head {
  private static final int MOST_ROWS = 8192;

  /** Matrix products are fastest on multiples of this, and slow off multiples of 8. */
  private static final int TILE = 128;

  private static final int LARGE_VOCABULARY = 2048;

  private final Linear projection;
  private final int vocabulary;

  /** A head over a {@link #padded} table, which an {@link Embedding} may share. */
  public Head(Parameter table) {
    this.projection = Linear.outputsByInputs(List.of(table), List.of());
    this.vocabulary = Math.toIntExact(table.shape().getFirst());
  }

  /** A table with a row for each id, padded to a number of rows that suits the hardware. */
  public static Parameter padded(Parameter table) {
    long rows = table.shape().getFirst();
    return table.paddedTo(
        Sizes.roundUp(rows, rows < LARGE_VOCABULARY ? 8 : TILE) * table.shape().getLast());
  }

  /** The scratch that {@link #run} needs. */
  public long scratchBytes(long tokens, DataType type) {
    return chunkRows(tokens) * projection.outputs() * type.bytes();
  }

  /**
   * Adds the losses to the micro-batch's tally, and makes the gradients of the table and the input.
   *
   * @param losses fp32, one for each token
   * @param inputGradient null to make no gradients
   */
  public void run(
      Scope scope,
      Buffer input,
      Buffer targets,
      Buffer losses,
      @Nullable Buffer inputGradient,
      Buffer scratch) {
    long tokens = targets.elements();
    long width = projection.inputs();
    for (long first = 0; first < tokens; first += chunkRows(tokens)) {
      long rows = Math.min(chunkRows(tokens), tokens - first);
      Buffer chunk = input.slice(first * width, rows * width);
      Buffer logits = logits(scope, chunk, scratch);
      scope.launch(
          new CrossEntropy(
              logits,
              vocabulary,
              targets.slice(first, rows),
              scope.batch().lossFactor(),
              losses.slice(first, rows)));
      if (inputGradient != null) {
        // First, so that it may run beside the next.
        projection.weightGradient(scope, chunk, logits);
        projection.inputGradient(scope, logits, inputGradient.slice(first * width, rows * width));
      }
    }
    scope.launch(new TallyLosses(losses, targets, scope.batch().tally()));
  }

  /** Writes the padded logits of at most a chunk of tokens into the scratch, and returns them. */
  public Buffer logits(Scope scope, Buffer input, Buffer scratch) {
    long rows = input.elements() / projection.inputs();
    Buffer logits = scratch.as(input.type()).slice(0, rows * projection.outputs());
    projection.forward(scope, input, logits);
    return logits;
  }

  private static long chunkRows(long tokens) {
    long even = Math.ceilDiv(tokens, Math.ceilDiv(tokens, MOST_ROWS));
    return Math.min(tokens, Sizes.roundUp(even, TILE));
  }
}
