package io.zero4j.models.decoder;

import io.zero4j.models.layer.Linear;
import io.zero4j.models.layer.Norm;
import io.zero4j.models.layer.Scope;
import io.zero4j.models.op.Dropout;
import io.zero4j.models.op.GeluBackward;
import io.zero4j.models.op.GeluForward;
import io.zero4j.models.op.PartialSums;
import io.zero4j.models.op.Rotary;
import io.zero4j.models.op.SwigluBackward;
import io.zero4j.models.op.SwigluForward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.DropoutMask;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Attention and then an MLP, each behind a norm and added to the residual stream. */
public final class Block {
  /** A norm, the product that follows it, and the product that returns to the residual stream. */
  public record Branch(Norm norm, Linear in, Linear out) {
    private Stream<Parameter> parameters() {
      return Stream.of(norm.parameters(), in.parameters(), out.parameters()).flatMap(List::stream);
    }
  }

  private final Architecture architecture;
  private final Branch attention;
  private final Branch mlp;
  private final Unit unit;

  public Block(Architecture architecture, String name, Branch attention, Branch mlp) {
    this.architecture = architecture;
    this.attention = attention;
    this.mlp = mlp;
    unit = Unit.of(name, Stream.concat(attention.parameters(), mlp.parameters()).toList());
  }

  Unit unit() {
    return unit;
  }

  long stagingElements() {
    return Math.max(attention.in.stagingElements(), mlp.in.stagingElements());
  }

  /** The output may take the input's place, if no backward pass follows. */
  void forward(Scope scope, Activations kept, Masks.OfBlock masks, Buffer output) {
    forwardUpToActivation(scope, kept, masks);
    scope.launch(
        switch (architecture.activation()) {
          case GELU -> gelu(kept);
          case SWIGLU -> swiglu(kept);
        });
    join(scope, mlp, kept.hidden(), masks.mlp(), kept.middle().input(), output);
  }

  /** As much of forward as backward needs. */
  void forwardUpToActivation(Scope scope, Activations kept, Masks.OfBlock masks) {
    AttentionForward attend = kept.attention().with(masks.weights());
    attention.norm.forward(scope, kept.input());
    attention.in.forward(scope, kept.input().output(), attend.packed());
    turn(scope, kept, attend.packed(), false);
    scope.launch(attend);
    join(
        scope,
        attention,
        attend.output(),
        masks.attention(),
        kept.input().input(),
        kept.middle().input());
    mlp.norm.forward(scope, kept.middle());
    mlp.in.forward(scope, kept.middle().output(), kept.wide());
  }

  /** Takes the residual stream's gradient from the block's output back to its input. */
  void backward(Scope scope, Activations kept, Masks.OfBlock masks, Workspace shared) {
    Buffer ofMlp = split(scope, mlp, masks.mlp(), shared, shared.mlpSums);
    mlp.out.inputGradient(scope, ofMlp, shared.hiddenGradient);
    Buffer ofWide = backwardThroughActivation(scope, kept, shared);
    mlp.out.weightGradient(scope, kept.hidden(), ofMlp);
    mlp.in.inputGradient(scope, ofWide, shared.normedGradient);
    mlp.norm.backwardIntoResidual(
        scope, kept.middle(), shared.normedGradient, shared.residualGradient, shared.mlpNormSums);
    mlp.in.weightGradient(scope, kept.middle().output(), ofWide);
    mlp.in.biasGradient(scope, shared.wideSums);
    mlp.out.biasGradient(scope, shared.mlpSums);

    Buffer ofAttention = split(scope, attention, masks.attention(), shared, shared.attentionSums);
    Buffer ofPacked = packedGradient(kept, shared);
    AttentionForward attend = kept.attention().with(masks.weights());
    attention.out.weightGradient(scope, attend.output(), ofAttention);
    attention.out.inputGradient(scope, ofAttention, shared.attendedGradient);
    scope.launch(
        new AttentionBackward(attend, shared.attendedGradient, ofPacked, shared.attentionScratch));
    turn(scope, kept, ofPacked, true);
    attention.in.sumForBias(scope, ofPacked, shared.packedSums);
    attention.in.inputGradient(scope, ofPacked, shared.normedGradient);
    attention.norm.backwardIntoResidual(
        scope,
        kept.input(),
        shared.normedGradient,
        shared.residualGradient,
        shared.attentionNormSums);
    attention.in.biasGradient(scope, shared.packedSums);
    attention.out.biasGradient(scope, shared.attentionSums);
    // The sums go first, so that the next block need not wait for the product to reuse them.
    scope.finishSums();
    attention.in.weightGradient(scope, kept.input().output(), ofPacked);
  }

  /** Ends a branch: writes the residual stream plus the branch's last product. */
  private static void join(
      Scope scope,
      Branch branch,
      Buffer input,
      @Nullable DropoutMask mask,
      Buffer residual,
      Buffer output) {
    branch.out.forward(scope, input, output, mask == null ? residual : null);
    if (mask != null) {
      scope.launch(new Dropout(mask, output, residual, output));
    }
  }

  /** Undoes {@link #join}, and returns the gradient of the branch's last product. */
  private static Buffer split(
      Scope scope, Branch branch, @Nullable DropoutMask mask, Workspace shared, PartialSums sums) {
    if (mask == null) {
      return shared.residualGradient;
    }
    scope.launch(new Dropout(mask, shared.residualGradient, null, shared.maskedGradient));
    branch.out.sumForBias(scope, shared.maskedGradient, sums);
    return shared.maskedGradient;
  }

  private void turn(Scope scope, Activations kept, Buffer packed, boolean backward) {
    if (architecture.rotary() != null) {
      scope.launch(new Rotary(kept.shape(), kept.angles(), packed, backward));
    }
  }

  /** Returns the gradient of the activation's input, and leaves its column sums for the bias. */
  private Buffer backwardThroughActivation(Scope scope, Activations kept, Workspace shared) {
    if (architecture.activation() == Architecture.Activation.GELU) {
      scope.launch(new GeluBackward(gelu(kept), shared.hiddenGradient, shared.wideSums));
      return shared.hiddenGradient;
    }
    scope.launch(new SwigluBackward(swiglu(kept), shared.hiddenGradient));
    mlp.in.sumForBias(scope, kept.wide(), shared.wideSums);
    return kept.wide();
  }

  /**
   * Keeps clear of the MLP's gradient where it can, so that attention need not wait for the product
   * that reads it aside. GELU is done with its input by then.
   */
  private Buffer packedGradient(Activations kept, Workspace shared) {
    long elements = shared.packedGradient.elements();
    return architecture.activation() == Architecture.Activation.GELU
            && kept.wide().elements() >= elements
        ? kept.wide().slice(0, elements)
        : shared.packedGradient;
  }

  private static GeluForward gelu(Activations kept) {
    return new GeluForward(kept.wide(), kept.hidden());
  }

  private SwigluForward swiglu(Activations kept) {
    return new SwigluForward(kept.wide(), architecture.sizes().innerWidth(), kept.hidden());
  }
}
