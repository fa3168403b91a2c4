package io.zero4j.models.gpt2;

import io.zero4j.models.layer.Linear;
import io.zero4j.models.layer.Norm;
import io.zero4j.models.layer.ParameterSource;
import io.zero4j.models.layer.Scope;
import io.zero4j.models.op.GeluBackward;
import io.zero4j.models.op.GeluForward;
import io.zero4j.models.op.SumColumns;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import java.util.List;

/** Attention and then an MLP, each behind a norm and added to the residual stream. */
final class Block {
  private final Norm attentionNorm;
  private final Linear qkv;
  private final Linear mix;
  private final Norm mlpNorm;
  private final Linear up;
  private final Linear down;
  private final Unit unit;

  /**
   * What forward leaves for backward. The outputs of the norms and of the GELU are not kept, since
   * their backward passes write them again.
   *
   * @param input the residual stream before the block, under its norm
   * @param middle the residual stream after attention, under its norm
   */
  record Activations(
      Norm.Site input, AttentionForward attention, Norm.Site middle, GeluForward gelu) {
    static Activations reserve(Gpt2Config config, Workspace shared, Buffer input) {
      AttentionShape shape = shared.shape;
      return new Activations(
          shared.normOf(input),
          new AttentionForward(
              shape,
              shared.perToken(shape.packedWidth()),
              shared.perToken(config.width()),
              shared.reserve(DataType.FP32, shape.queries())),
          shared.normOf(shared.perToken(config.width())),
          new GeluForward(shared.perToken(config.innerWidth()), shared.hidden));
    }

    /** The same memory, for a block with another input. */
    Activations withInput(Buffer other) {
      return new Activations(
          new Norm.Site(other, input.statistics(), input.output()), attention, middle, gelu);
    }
  }

  Block(Gpt2Config config, ParameterSource source, long seed, int index) {
    String name = "transformer.h." + index;
    int width = config.width();
    float deviation = config.deviation();
    // What is added to the residual stream starts smaller, the more branches there are.
    float branchDeviation = (float) (deviation / Math.sqrt(2.0 * config.layers()));
    attentionNorm = new Norm(source, name + ".ln_1", width, config.epsilon());
    qkv = linear(source, name + ".attn.c_attn", width, 3 * width, deviation, seed);
    mix = linear(source, name + ".attn.c_proj", width, width, branchDeviation, seed);
    mlpNorm = new Norm(source, name + ".ln_2", width, config.epsilon());
    up = linear(source, name + ".mlp.c_fc", width, config.innerWidth(), deviation, seed);
    down = linear(source, name + ".mlp.c_proj", config.innerWidth(), width, branchDeviation, seed);
    List<List<Parameter>> ofLayers =
        List.of(
            attentionNorm.parameters(),
            qkv.parameters(),
            mix.parameters(),
            mlpNorm.parameters(),
            up.parameters(),
            down.parameters());
    unit = Unit.of("h." + index, ofLayers.stream().flatMap(List::stream).toList());
  }

  private static Linear linear(
      ParameterSource source, String name, int inputs, int outputs, float deviation, long seed) {
    String weight = name + ".weight";
    return Linear.inputsByOutputs(
        source.make(weight, Initializer.normal(deviation, seed, weight), inputs, outputs),
        source.make(name + ".bias", Initializer.constant(0), outputs));
  }

  Unit unit() {
    return unit;
  }

  void forward(Scope scope, Activations kept, Buffer output) {
    forwardUpToGelu(scope, kept);
    scope.launch(kept.gelu);
    down.forward(scope, kept.gelu.output(), output, kept.middle.input());
  }

  /** As much of forward as backward needs. */
  void forwardUpToGelu(Scope scope, Activations kept) {
    Buffer normed = kept.input.output();
    Buffer attended = kept.attention.output();
    Buffer middle = kept.middle.input();
    Buffer preActivation = kept.gelu.input();

    attentionNorm.forward(scope, kept.input);
    qkv.forward(scope, normed, kept.attention.packed());
    scope.launch(kept.attention);
    mix.forward(scope, attended, middle, kept.input.input());

    mlpNorm.forward(scope, kept.middle);
    up.forward(scope, normed, preActivation);
  }

  /** Takes the residual stream's gradient from the block's output back to its input. */
  void backward(Scope scope, Activations kept, Workspace shared) {
    Buffer residual = shared.residualGradient;
    Buffer branch = shared.branchGradient;

    down.inputGradient(scope, residual, shared.hiddenGradient);
    scope.launch(new GeluBackward(kept.gelu, shared.hiddenGradient, shared.hiddenSums));
    down.weightGradient(scope, shared.hidden, residual);
    up.inputGradient(scope, shared.hiddenGradient, branch);
    mlpNorm.backwardIntoResidual(scope, kept.middle, branch, residual, shared.mlpNormSums);
    up.weightGradient(scope, shared.normed, shared.hiddenGradient);
    up.biasGradient(scope, shared.hiddenSums);
    down.biasGradient(scope, shared.mlpNormSums.residual());

    mix.weightGradient(scope, kept.attention.output(), residual);
    mix.inputGradient(scope, residual, branch);
    scope.launch(
        new AttentionBackward(
            kept.attention, branch, shared.packedGradient, shared.attentionScratch));
    scope.launch(new SumColumns(shared.packedGradient, shared.packedSums));
    qkv.inputGradient(scope, shared.packedGradient, branch);
    attentionNorm.backwardIntoResidual(
        scope, kept.input, branch, residual, shared.attentionNormSums);
    qkv.weightGradient(scope, shared.normed, shared.packedGradient);
    qkv.biasGradient(scope, shared.packedSums);
    mix.biasGradient(scope, shared.attentionNormSums.residual());
  }
}
