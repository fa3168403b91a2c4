package io.zero4j.models.decoder;

import io.zero4j.models.TrainingPass;
import io.zero4j.models.layer.Norm;
import io.zero4j.models.layer.Scope;
import io.zero4j.models.op.Dropout;
import io.zero4j.models.op.Frequencies;
import io.zero4j.models.op.RotaryAngles;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.DropoutMask;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.program.MicroBatch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A decoder's forward and backward pass, which holds one lease at a time. */
final class DecoderPass implements TrainingPass {
  /** The masks' keys follow the ids on a multiple of 16 bytes. */
  private static final int ALIGNMENT_IDS = 4;

  private final Decoder model;
  private final Workspace shared;
  private final boolean recompute;
  private final int frozenBlocks;
  private final Buffer input;
  private final Masks masks;
  private final Buffer losses;
  private final Buffer staging;

  /** The residual stream before each block, and after the last. */
  private final List<Buffer> stream = new ArrayList<>();

  private final List<Activations> kept = new ArrayList<>();
  private final Norm.Site finalSite;

  /** Holds the head's logits, and later the embedding's sums. */
  private final Buffer scratch;

  DecoderPass(Decoder model, Workspace shared, boolean recompute) {
    this.model = model;
    this.shared = shared;
    this.recompute = recompute;
    frozenBlocks = model.frozenBlocks();
    int batch = shared.shape.batch();
    input =
        shared.reserve(DataType.INT32, keysStart() + 2 * Masks.keyCount(model.architecture, batch));
    masks = new Masks(model.architecture.dropouts(), batch, keysOf(input));
    losses = shared.reserve(DataType.FP32, shared.tokens);
    staging =
        shared.reserve(
            shared.type, model.blocks.stream().mapToLong(Block::stagingElements).max().orElse(0));
    stream.add(shared.perToken(model.hiddenSize()));
    for (int i = 0; i < model.blocks.size(); i++) {
      boolean borrows = i > 0 && (recompute || i <= frozenBlocks);
      kept.add(
          borrows
              ? kept.getFirst().withInput(stream.getLast())
              : shared.activationsOf(stream.getLast()));
      stream.add(i < frozenBlocks ? stream.getLast() : shared.perToken(model.hiddenSize()));
    }
    finalSite = shared.normOf(stream.getLast());
    long logitBytes = model.head.scratchBytes(shared.tokens, shared.type);
    scratch =
        shared.reserve(
            DataType.UINT8, Math.max(logitBytes, model.embedding.scratchBytes(shared.tokens)));
  }

  @Override
  public Buffer input() {
    return input;
  }

  @Override
  public void describe(Buffer onHost, List<Sample> samples, long seed, long firstSample) {
    int length = shared.shape.length();
    MemorySegment memory = onHost.segment();
    for (int row = 0; row < shared.shape.batch(); row++) {
      Sample sample = samples.get(row);
      long at = (long) row * length * Integer.BYTES;
      MemorySegment.copy(sample.inputs(), 0, memory, ValueLayout.JAVA_INT, at, length);
      MemorySegment.copy(
          sample.targets(), 0, memory, ValueLayout.JAVA_INT, targets().bytes() + at, length);
    }
    masks.write(keysOf(onHost).segment(), seed, firstSample);
  }

  private long keysStart() {
    return Sizes.roundUp(2 * shared.tokens, ALIGNMENT_IDS);
  }

  private Buffer keysOf(Buffer whole) {
    return whole.slice(keysStart(), whole.elements() - keysStart()).as(DataType.INT64);
  }

  private Buffer ids() {
    return input.slice(0, shared.tokens);
  }

  private Buffer targets() {
    return input.slice(shared.tokens, shared.tokens);
  }

  @Override
  public void run(MicroBatch batch) {
    int last = model.blocks.size() - 1;
    embed(batch, kept.getFirst(), masks.embedding());
    for (int i = 0; i <= last; i++) {
      Block block = model.blocks.get(i);
      try (Scope scope = scope(batch, batch.forward(block.unit()))) {
        block.forward(scope, kept.get(i), masks.ofBlock(i), stream.get(i + 1));
      }
    }
    try (Scope scope = scope(batch, batch.backward(model.root))) {
      model.finalNorm.forward(scope, finalSite);
      model.head.run(scope, finalSite.output(), targets(), losses, shared.normedGradient, scratch);
      model.finalNorm.backward(
          scope, finalSite, shared.normedGradient, shared.residualGradient, shared.mlpNormSums);
    }
    for (int i = last; i >= frozenBlocks; i--) {
      Block block = model.blocks.get(i);
      try (Scope scope = scope(batch, batch.backward(block.unit()))) {
        // The last block's activations have not been overwritten.
        if (recompute && i < last) {
          block.forwardUpToActivation(scope, kept.get(i), masks.ofBlock(i));
        }
        block.backward(scope, kept.get(i), masks.ofBlock(i), shared);
      }
    }
    try (Scope scope = scope(batch, batch.gradients(model.root))) {
      if (model.trainsEmbedding()) {
        drop(scope, masks.embedding(), shared.residualGradient);
        model.embedding.backward(
            scope, ids(), shared.shape.length(), shared.residualGradient, scratch);
      }
    }
  }

  @Override
  public void evaluate(MicroBatch batch) {
    Activations passing = kept.getFirst();
    try (Scope scope = infer(batch, passing)) {
      model.head.run(scope, passing.input().output(), targets(), losses, null, scratch);
    }
  }

  @Override
  public Buffer predict(MicroBatch batch, int length, int position) {
    Activations passing = kept.getFirst().forOneSequence(length);
    long width = model.hiddenSize();
    try (Scope scope = infer(batch, passing)) {
      return model
          .head
          .logits(scope, passing.input().output().slice(position * width, width), scratch)
          .slice(0, model.vocabulary());
    }
  }

  /** Runs all that comes before the head in one block's memory, and returns the root's scope. */
  private Scope infer(MicroBatch batch, Activations passing) {
    embed(batch, passing, null);
    for (Block block : model.blocks) {
      try (Scope scope = scope(batch, batch.forward(block.unit()))) {
        block.forward(scope, passing, Masks.OfBlock.NONE, passing.input().input());
      }
    }
    Scope scope = scope(batch, batch.forward(model.root));
    model.finalNorm.forward(scope, passing.input());
    return scope;
  }

  private void embed(MicroBatch batch, Activations first, @Nullable DropoutMask mask) {
    AttentionShape shape = first.shape();
    Buffer output = first.input().input();
    try (Scope scope = scope(batch, batch.forward(model.root))) {
      model.embedding.forward(
          scope, ids().slice(0, (long) shape.batch() * shape.length()), shape.length(), output);
      drop(scope, mask, output);
      Frequencies rotary = model.architecture.rotary();
      if (rotary != null) {
        scope.launch(new RotaryAngles(rotary, shape.headSize(), first.angles()));
      }
    }
  }

  private static void drop(Scope scope, @Nullable DropoutMask mask, Buffer values) {
    if (mask != null) {
      scope.launch(new Dropout(mask, values, null, values));
    }
  }

  private Scope scope(MicroBatch batch, Lease lease) {
    return new Scope(batch, lease, staging);
  }
}
