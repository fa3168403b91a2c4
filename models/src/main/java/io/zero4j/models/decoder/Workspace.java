package io.zero4j.models.decoder;

import io.zero4j.models.layer.Norm;
import io.zero4j.models.op.NormBackward;
import io.zero4j.models.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;

/** The activations that all blocks share, each using them in turn. */
final class Workspace {
  final DataType type;
  final AttentionShape shape;
  final long tokens;

  /** The gradient of the residual stream, to which each branch adds. */
  final Buffer residualGradient;

  /** That gradient under a dropout mask; empty without residual dropout. */
  final Buffer maskedGradient;

  /** The gradient of a norm's output. */
  final Buffer normedGradient;

  /** Shares its memory with {@link #normedGradient}. */
  final Buffer attendedGradient;

  final Buffer hiddenGradient;

  /** Shares its memory with {@link #hiddenGradient}. */
  final Buffer packedGradient;

  final Buffer attentionScratch;
  final NormBackward.Sums attentionNormSums;
  final NormBackward.Sums mlpNormSums;
  final PartialSums packedSums;
  final PartialSums wideSums;

  /** The column sums of the gradient of what attention adds to the residual stream. */
  final PartialSums attentionSums;

  /** The same for the MLP. */
  final PartialSums mlpSums;

  private final Architecture architecture;
  private final MemoryArena arena;
  private final Buffer angles;
  private final Buffer normed;
  private final Buffer hidden;

  Workspace(Architecture architecture, MemoryArena arena, DataType type, int batch, int length) {
    this.architecture = architecture;
    this.arena = arena;
    this.type = type;
    Dimensions sizes = architecture.sizes();
    int width = sizes.width();
    shape = sizes.attention(batch, length);
    tokens = (long) batch * length;
    angles =
        reserve(
            DataType.FP32, architecture.rotary() == null ? 0 : (long) length * sizes.headSize());
    normed = perToken(width);
    hidden = perToken(sizes.innerWidth());
    residualGradient = perToken(width);
    Buffer narrowGradient = perToken(Math.max(width, shape.outputWidth()));
    normedGradient = narrowGradient.slice(0, normed.elements());
    attendedGradient = narrowGradient.slice(0, tokens * shape.outputWidth());
    Buffer wideGradient = perToken(Math.max(sizes.innerWidth(), shape.packedWidth()));
    hiddenGradient = wideGradient.slice(0, hidden.elements());
    packedGradient = wideGradient.slice(0, tokens * shape.packedWidth());
    attentionScratch = reserve(DataType.FP32, shape.backwardScratchElements());
    attentionNormSums = NormBackward.Sums.reserve(arena, tokens, width);
    mlpNormSums = NormBackward.Sums.reserve(arena, tokens, width);
    packedSums = PartialSums.reserve(arena, tokens, shape.packedWidth());
    wideSums = PartialSums.reserve(arena, tokens, architecture.upWidth());
    // Unless a mask comes between, the norms make these sums on their way.
    boolean masked = architecture.dropouts().residual() > 0;
    maskedGradient = perToken(masked ? width : 0);
    attentionSums =
        masked ? PartialSums.reserve(arena, tokens, width) : attentionNormSums.residual();
    mlpSums = masked ? PartialSums.reserve(arena, tokens, width) : mlpNormSums.residual();
  }

  /** Reserves what a block keeps beside its input. */
  Activations activationsOf(Buffer input) {
    return new Activations(
        angles,
        normOf(input),
        new AttentionForward(
            shape,
            perToken(shape.packedWidth()),
            perToken(shape.outputWidth()),
            reserve(DataType.FP32, shape.queries())),
        normOf(perToken(architecture.sizes().width())),
        perToken(architecture.upWidth()),
        hidden);
  }

  /** Reserves a row of {@code width} for each token. */
  Buffer perToken(int width) {
    return reserve(type, tokens * width);
  }

  Buffer reserve(DataType elementType, long elements) {
    return arena.reserve(Category.ACTIVATIONS, elementType, elements);
  }

  /** Reserves what a norm of {@code input} keeps. */
  Norm.Site normOf(Buffer input) {
    return Norm.Site.reserve(arena, tokens, input, normed);
  }
}
