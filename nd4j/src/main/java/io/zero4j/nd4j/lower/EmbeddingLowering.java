package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.ColumnEmbedding;
import java.util.List;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.FeedForwardLayer;

/** The embeddings of one id, and of a sequence of ids. */
final class EmbeddingLowering implements LayerLowering<FeedForwardLayer> {
  @Override
  public Activations lower(FeedForwardLayer conf, Activations in, Scope at) {
    Value ids = in.value();
    List<Integer> sizes = ids.shape().sizes();
    if (conf instanceof EmbeddingSequenceLayer sequence) {
      if (in.order() != ChannelOrder.SAME
          || sizes.isEmpty()
          || ids.shape().elements() != sizes.getLast()
          || sizes.size() > 2
          || (!sequence.isInferInputLength() && sequence.getInputLength() != sizes.getLast())) {
        throw new NotLowered(ids + " as a sequence of ids");
      }
      return in.withChannelsLast(
          embed(conf, ids.reshape(-1), in, at), sequence.getOutputFormat() != RNNFormat.NWC);
    }
    if (in.rows().shape().width() != 1) {
      throw new NotLowered(ids + " as a column of ids");
    }
    return in.with(
        embed(
            conf,
            ids.reshape(
                sizes.stream().limit(sizes.size() - 1L).mapToInt(Integer::intValue).toArray()),
            in,
            at));
  }

  private static Value embed(FeedForwardLayer conf, Value numbers, Activations in, Scope at) {
    Value rows =
        at.apply(
            "embedding",
            new ColumnEmbedding(at.parameter("W"), at.has("b") ? at.parameter("b") : null),
            at.asIds(numbers, (int) conf.getNIn()));
    return at.masked(at.activate(conf.getActivationFn(), rows), in.mask());
  }
}
