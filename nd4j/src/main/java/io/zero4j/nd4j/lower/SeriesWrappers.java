package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.sequence.PickSteps;
import io.zero4j.graph.tensor.Elementwise;
import io.zero4j.graph.tensor.Reduce;
import io.zero4j.graph.tensor.ScalarFunction;
import java.util.List;
import java.util.function.Function;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.layers.BaseRecurrentLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.conf.layers.recurrent.TimeDistributed;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.util.TimeSeriesUtils;

/** The layers that run another one over a time series. */
final class SeriesWrappers {
  /** A wrapper, which has the obstacles of the layer inside it. */
  private record Wrapper<L extends Layer>(Function<L, Layer> inside, LayerLowering<L> body)
      implements LayerLowering<L> {
    @Override
    public Activations lower(L conf, Activations in, Scope at) {
      // DL4J then passes over a wrapper of a recurrent layer, or throws.
      if (at.carriesState() && !(conf instanceof TimeDistributed)) {
        throw new NotLowered("state that is carried through a " + conf.getClass().getSimpleName());
      }
      return body.lower(conf, in, at);
    }

    @Override
    public List<String> obstacles(L conf) {
      Layer layer = inside.apply(conf);
      return UnsupportedLayers.of(layer).stream()
          .map(
              reason -> "the %s inside it (%s)".formatted(layer.getClass().getSimpleName(), reason))
          .toList();
    }
  }

  private SeriesWrappers() {}

  static void addTo(Lowerings table) {
    table.layer(
        Bidirectional.class, new Wrapper<>(Bidirectional::getFwd, SeriesWrappers::bothWays));
    table.layer(
        LastTimeStep.class, new Wrapper<>(LastTimeStep::getUnderlying, SeriesWrappers::lastStep));
    table.layer(
        MaskZeroLayer.class,
        new Wrapper<>(MaskZeroLayer::getUnderlying, SeriesWrappers::maskedByValue));
    table.layer(
        TimeDistributed.class,
        new Wrapper<>(TimeDistributed::getUnderlying, SeriesWrappers::eachStep));
  }

  /** The second direction takes the whole series backwards, with its padding first. */
  private static Activations bothWays(Bidirectional conf, Activations in, Scope at) {
    boolean channelsFirst = conf.getRNNDataFormat() != RNNFormat.NWC;
    Activations series =
        in.withChannelsLast(RecurrentLowerings.series(in, channelsFirst), channelsFirst);
    Activations ahead = at.within("f").lower(conf.getFwd(), series);
    FeatureMask mask = in.mask();
    Activations backwards =
        series
            .with(reversed(series.value(), at))
            .withMask(
                mask == null
                    ? null
                    : new FeatureMask(reversed(mask.value(), at), mask.active(), mask.imposed()));
    Value first = ahead.channelsLast(channelsFirst);
    Value back = at.within("b").lower(conf.getBwd(), backwards).channelsLast(channelsFirst);
    Value second = ahead.rank() == 1 ? back : reversed(back, at);
    Value joined =
        switch (conf.getMode()) {
          case ADD -> first.plus(second);
          case MUL -> first.times(second);
          case AVERAGE -> first.plus(second).times(0.5);
          case CONCAT -> first.concat(-1, second);
        };
    return ahead.withChannelsLast(joined, channelsFirst);
  }

  private static Value reversed(Value series, Scope at) {
    return at.apply("reversed", PickSteps.REVERSED, series);
  }

  private static Activations lastStep(LastTimeStep conf, Activations in, Scope at) {
    Layer inside = conf.getUnderlying();
    FeatureMask given = in.mask();
    Activations masked =
        in.withMask(given == null ? null : new FeatureMask(given.value(), given.active(), true));
    Value series =
        RecurrentLowerings.series(
            at.lower(inside, masked),
            TimeSeriesUtils.getFormatFromRnnLayer(inside) != RNNFormat.NWC);
    FeatureMask mask = inside instanceof MaskZeroLayer zeros ? maskOf(zeros, in, at) : given;
    return new Activations(
        RecurrentLowerings.apply(at, "last", PickSteps.LAST, series, mask),
        ChannelOrder.SAME,
        null);
  }

  private static Activations maskedByValue(MaskZeroLayer conf, Activations in, Scope at) {
    return at.lower(conf.getUnderlying(), in.withMask(maskOf(conf, in, at))).withMask(null);
  }

  /** A step counts unless all its numbers are the masking value. */
  private static FeatureMask maskOf(MaskZeroLayer conf, Activations in, Scope at) {
    boolean channelsLast =
        conf.getUnderlying() instanceof BaseRecurrentLayer inside
            && inside.getRnnDataFormat() == RNNFormat.NWC;
    Value series = RecurrentLowerings.series(in, !channelsLast);
    Value differs =
        Elementwise.of(at.layers(), ScalarFunction.DIFFERS, conf.getMaskingValue(), series);
    return new FeatureMask(
        at.apply("any", Reduce.max(List.of(1)), differs).reshape(-1), true, true);
  }

  private static Activations eachStep(TimeDistributed conf, Activations in, Scope at) {
    boolean channelsFirst = conf.getRnnDataFormat() == RNNFormat.NCW;
    Activations rows =
        new Activations(
            RecurrentLowerings.series(in, channelsFirst), ChannelOrder.TIME_IN_ROWS, in.mask());
    Activations out = at.lower(conf.getUnderlying(), rows);
    return out.withChannelsLast(out.rows(), channelsFirst);
  }
}
