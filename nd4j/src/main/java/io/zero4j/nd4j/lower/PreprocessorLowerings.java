package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import java.util.List;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.preprocessor.CnnToFeedForwardPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.FeedForwardToCnnPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.FeedForwardToRnnPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.RnnToFeedForwardPreProcessor;

/** The preprocessors between rows, time series and images. */
final class PreprocessorLowerings {
  private PreprocessorLowerings() {}

  static void addTo(Lowerings table) {
    table.preprocessor(CnnToFeedForwardPreProcessor.class, PreprocessorLowerings::flatten);
    table.preprocessor(FeedForwardToCnnPreProcessor.class, PreprocessorLowerings::toImage);
    table.preprocessor(RnnToFeedForwardPreProcessor.class, PreprocessorLowerings::toRows);
    table.preprocessor(FeedForwardToRnnPreProcessor.class, PreprocessorLowerings::toSeries);
  }

  private static Activations flatten(CnnToFeedForwardPreProcessor conf, Activations in, Scope at) {
    if (in.rank() == 1 || in.order() == ChannelOrder.TIME_IN_ROWS) {
      return in;
    }
    Value image = in.asInDl4j();
    List<Long> expected =
        conf.getFormat() == CNN2DFormat.NHWC
            ? List.of(conf.getInputHeight(), conf.getInputWidth(), conf.getNumChannels())
            : List.of(conf.getNumChannels(), conf.getInputHeight(), conf.getInputWidth());
    if (!expected.equals(List.of(0L, 0L, 0L))
        && !expected.equals(image.shape().sizes().stream().map(Long::valueOf).toList())) {
      throw new NotLowered(image + " as an image of " + expected);
    }
    return in.withChannelsLast(image.reshape(-1), false);
  }

  private static Activations toImage(FeedForwardToCnnPreProcessor conf, Activations in, Scope at) {
    if (in.rank() == 3) {
      return in;
    }
    if (in.rank() != 1) {
      throw new NotLowered(in.value() + " as an image");
    }
    return in.with(
        in.value()
            .reshape(
                (int) conf.getNumChannels(),
                (int) conf.getInputHeight(),
                (int) conf.getInputWidth()));
  }

  private static Activations toRows(RnnToFeedForwardPreProcessor conf, Activations in, Scope at) {
    if (in.rank() == 1 || in.order() == ChannelOrder.TIME_IN_ROWS) {
      return in;
    }
    if (in.rank() != 2) {
      throw new NotLowered(in.value() + " as a time series");
    }
    return new Activations(
        in.channelsLast(conf.getRnnDataFormat() != RNNFormat.NWC),
        ChannelOrder.TIME_IN_ROWS,
        in.mask());
  }

  private static Activations toSeries(FeedForwardToRnnPreProcessor conf, Activations in, Scope at) {
    Value rows = in.rows();
    return in.withChannelsLast(
        in.rank() == 1 ? rows.reshape(1, -1) : rows, conf.getRnnDataFormat() != RNNFormat.NWC);
  }
}
