package io.zero4j.models.gpt2;

import io.zero4j.models.layer.Norm;
import io.zero4j.models.op.NormBackward;
import io.zero4j.models.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.AttentionShape;

/** The activations that all blocks share, each using them in turn. */
final class Workspace {
  final MemoryArena arena;
  final DataType type;
  final AttentionShape shape;
  final long tokens;

  /** The output of the latest norm. */
  final Buffer normed;

  /** The output of the latest GELU. */
  final Buffer hidden;

  /** The gradient of the residual stream, to which each branch adds. */
  final Buffer residualGradient;

  /** The gradient of a norm's or an attention's output. */
  final Buffer branchGradient;

  final Buffer hiddenGradient;

  /** Shares its memory with {@link #hiddenGradient}. */
  final Buffer packedGradient;

  final Buffer attentionScratch;

  final NormBackward.Sums attentionNormSums;
  final NormBackward.Sums mlpNormSums;
  final PartialSums packedSums;
  final PartialSums hiddenSums;

  Workspace(Gpt2Config config, MemoryArena arena, DataType type, int batch, int length) {
    this.arena = arena;
    this.type = type;
    int width = config.width();
    shape =
        new AttentionShape(batch, length, config.heads(), config.heads(), width / config.heads());
    tokens = (long) batch * length;
    normed = perToken(width);
    hidden = perToken(config.innerWidth());
    residualGradient = perToken(width);
    branchGradient = perToken(width);
    Buffer wideGradient = perToken(Math.max(config.innerWidth(), shape.packedWidth()));
    hiddenGradient = wideGradient.slice(0, hidden.elements());
    packedGradient = wideGradient.slice(0, tokens * shape.packedWidth());
    attentionScratch = reserve(DataType.FP32, shape.backwardScratchElements());
    attentionNormSums = NormBackward.Sums.reserve(arena, tokens, width);
    mlpNormSums = NormBackward.Sums.reserve(arena, tokens, width);
    packedSums = PartialSums.reserve(arena, tokens, shape.packedWidth());
    hiddenSums = PartialSums.reserve(arena, tokens, config.innerWidth());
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
