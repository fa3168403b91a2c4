package io.zero4j.models.layer;

import io.zero4j.models.op.EmbeddingBackward;
import io.zero4j.models.op.EmbeddingForward;
import io.zero4j.models.op.PositionBackward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A table with a row for each token id, and perhaps one with a row for each position.
 *
 * @param paddingId the id whose row learns nothing from being looked up; negative for none
 */
public record Embedding(Parameter tokens, @Nullable Parameter positions, int paddingId) {
  public List<Parameter> parameters() {
    return positions == null ? List.of(tokens) : List.of(tokens, positions);
  }

  /** The scratch that {@link #backward} needs for {@code count} tokens. */
  public long scratchBytes(long count) {
    return EmbeddingBackward.scratchBytes(count, tokens.paddedElements() / width(), width());
  }

  /** Embeds sequences of {@code length} ids. */
  public void forward(Scope scope, Buffer ids, int length, Buffer output) {
    Buffer reached = positions == null ? null : scope.weights(positions).slice(0, length * width());
    scope.launch(new EmbeddingForward(ids, scope.weights(tokens), reached, output));
  }

  /** Needs no weights. */
  public void backward(Scope scope, Buffer ids, int length, Buffer outputGradient, Buffer scratch) {
    if (!tokens.isFrozen()) {
      Lease.Gradient ofTokens = scope.gradient(tokens);
      if (!ofTokens.add()) {
        scope.launch(new Clear(ofTokens.buffer()));
      }
      scope.launch(
          new EmbeddingBackward(ids, paddingId, outputGradient, ofTokens.buffer(), scratch));
    }
    if (positions != null && !positions.isFrozen()) {
      Lease.Gradient ofPositions = scope.gradient(positions);
      int sequences = Math.toIntExact(ids.elements() / length);
      scope.launch(
          new PositionBackward(outputGradient, sequences, ofPositions.buffer(), ofPositions.add()));
    }
  }

  private long width() {
    return tokens.shape().getLast();
  }
}
