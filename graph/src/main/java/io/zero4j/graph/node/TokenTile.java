package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import java.util.List;
import java.util.function.BiConsumer;

/**
 * The {@code count} tokens of each sample from {@code first} on. Unlike a {@link Slice}, it adds to
 * its part of one gradient, so all tiles together cost a few passes over it.
 */
public record TokenTile(int first, int count) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst().withSize(0, count);
  }

  @Override
  public void forward(ForwardContext context) {
    context.setOutput(of(context, context.input(0), length(context)));
  }

  @Override
  public void backward(BackwardContext context) {
    BackwardContext.Accumulator sum = context.accumulator(0);
    if (!sum.adds()) {
      context.launch(new Clear(sum.buffer()));
    }
    forEachSample(
        context.batch(),
        sum.buffer(),
        length(context),
        context.outputGradient(),
        (inWhole, inTile) ->
            context.launch(new Pointwise(Pointwise.Formula.ADD, inWhole, inTile, inWhole)));
  }

  private static int length(NodeContext context) {
    return context.inputShape(0).sizes().getFirst();
  }

  /** This tile of samples of {@code length} tokens: a view of one sample, or a copy of several. */
  private Buffer of(NodeContext context, Buffer whole, int length) {
    long width = whole.elements() / context.batch() / length;
    if (context.batch() == 1) {
      return whole.slice(first * width, count * width);
    }
    Buffer tile = context.scratch(whole.type(), width * count * context.batch());
    forEachSample(
        context.batch(),
        whole,
        length,
        tile,
        (inWhole, inTile) -> context.launch(new Copy(inWhole, inTile)));
    return tile;
  }

  private void forEachSample(
      int batch, Buffer whole, int length, Buffer tile, BiConsumer<Buffer, Buffer> action) {
    long width = whole.elements() / batch / length;
    for (long sample = 0; sample < batch; sample++) {
      action.accept(
          whole.slice((sample * length + first) * width, count * width),
          tile.slice(sample * count * width, count * width));
    }
  }

  /** Puts an input for each of these tiles, which cover a sample in order, in its place. */
  public record Assemble(List<TokenTile> tiles) implements Node {
    @Override
    public Shape shape(List<Shape> inputs) {
      return inputs.getFirst().withSize(0, length());
    }

    @Override
    public void forward(ForwardContext context) {
      for (int i = 0; i < tiles.size(); i++) {
        tiles
            .get(i)
            .forEachSample(
                context.batch(),
                context.output(),
                length(),
                context.input(i),
                (inWhole, inTile) -> context.launch(new Copy(inTile, inWhole)));
      }
    }

    @Override
    public void backward(BackwardContext context) {
      for (int i = 0; i < tiles.size(); i++) {
        context.addInputGradient(i, tiles.get(i).of(context, context.outputGradient(), length()));
      }
    }

    private int length() {
      return tiles.getLast().first + tiles.getLast().count;
    }
  }
}
