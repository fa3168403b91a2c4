package io.zero4j.models.gpt2;

import io.zero4j.models.TrainingPass;
import io.zero4j.models.layer.Norm;
import io.zero4j.models.layer.Scope;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.program.MicroBatch;
import java.util.ArrayList;
import java.util.List;

/** GPT-2's forward and backward pass, which holds one lease at a time. */
final class Gpt2Pass implements TrainingPass {
  private final Gpt2 model;
  private final Workspace shared;
  private final boolean recompute;
  private final Buffer tokens;
  private final Buffer losses;

  /** The residual stream before each block, and after the last. */
  private final List<Buffer> stream = new ArrayList<>();

  private final List<Block.Activations> kept = new ArrayList<>();
  private final Norm.Site finalSite;

  /** Holds the head's logits, and later the embedding's sums. */
  private final Buffer scratch;

  Gpt2Pass(Gpt2 model, Workspace shared, boolean recompute) {
    this.model = model;
    this.shared = shared;
    this.recompute = recompute;
    tokens = shared.reserve(DataType.INT32, 2 * shared.tokens);
    losses = shared.reserve(DataType.FP32, shared.tokens);
    stream.add(shared.perToken(model.hiddenSize()));
    for (int i = 0; i < model.blocks.size(); i++) {
      kept.add(
          recompute && i > 0
              ? kept.getFirst().withInput(stream.getLast())
              : Block.Activations.reserve(model.config, shared, stream.getLast()));
      stream.add(shared.perToken(model.hiddenSize()));
    }
    finalSite = shared.normOf(stream.getLast());
    long logitBytes = model.head.scratchBytes(shared.tokens, shared.type);
    scratch =
        shared.reserve(
            DataType.UINT8, Math.max(logitBytes, model.embedding.scratchBytes(shared.tokens)));
  }

  @Override
  public Buffer tokens() {
    return tokens;
  }

  @Override
  public void run(MicroBatch batch) {
    int length = shared.shape.length();
    int last = model.blocks.size() - 1;
    try (Scope scope = Scope.forward(batch, model.root)) {
      model.embedding.forward(scope, inputs(), length, stream.getFirst());
    }
    for (int i = 0; i <= last; i++) {
      Block block = model.blocks.get(i);
      try (Scope scope = Scope.forward(batch, block.unit())) {
        block.forward(scope, kept.get(i), stream.get(i + 1));
      }
    }
    try (Scope scope = Scope.backward(batch, model.root)) {
      model.finalNorm.forward(scope, finalSite);
      model.head.run(scope, finalSite.output(), targets(), losses, shared.branchGradient, scratch);
      model.finalNorm.backward(
          scope, finalSite, shared.branchGradient, shared.residualGradient, shared.mlpNormSums);
    }
    for (int i = last; i >= 0; i--) {
      Block block = model.blocks.get(i);
      try (Scope scope = Scope.backward(batch, block.unit())) {
        // The last block's activations have not been overwritten.
        if (recompute && i < last) {
          block.forwardUpToGelu(scope, kept.get(i));
        }
        block.backward(scope, kept.get(i), shared);
      }
    }
    try (Scope scope = Scope.gradients(batch, model.root)) {
      model.embedding.backward(scope, inputs(), length, shared.residualGradient, scratch);
    }
  }
}
