package io.zero4j.nd4j.lower;

import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.sequence.PickSteps;
import io.zero4j.graph.sequence.RecurrentCell;
import io.zero4j.graph.tensor.Expand;
import java.util.List;
import org.deeplearning4j.nn.conf.graph.rnn.DuplicateToTimeSeriesVertex;
import org.deeplearning4j.nn.conf.graph.rnn.LastTimeStepVertex;
import org.deeplearning4j.nn.conf.graph.rnn.ReverseTimeSeriesVertex;
import org.deeplearning4j.nn.conf.layers.GravesLSTM;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.RnnLossLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.jspecify.annotations.Nullable;

/** The layers and vertices over time series. */
final class RecurrentLowerings {
  private RecurrentLowerings() {}

  @SuppressWarnings("deprecation") // GravesLSTM is in many models.
  static void addTo(Lowerings table) {
    table.layer(LSTM.class, new RecurrentLowering(RecurrentCell.Kind.LSTM));
    table.layer(GravesLSTM.class, new RecurrentLowering(RecurrentCell.Kind.PEEPHOLE_LSTM));
    table.layer(SimpleRnn.class, new RecurrentLowering(RecurrentCell.Kind.SIMPLE));
    table.layer(RnnOutputLayer.class, new OutputLowering());
    table.layer(RnnLossLayer.class, new OutputLowering());
    table.vertex(LastTimeStepVertex.class, RecurrentLowerings::lastStep);
    table.vertex(ReverseTimeSeriesVertex.class, RecurrentLowerings::reversed);
    table.vertex(DuplicateToTimeSeriesVertex.class, RecurrentLowerings::repeated);
    SeriesWrappers.addTo(table);
    AttentionLowerings.addTo(table);
  }

  /** As [steps, channels]. */
  static Value series(Activations in, boolean dl4jHasChannelsFirst) {
    if (in.rank() != 2 || in.order() == ChannelOrder.TIME_IN_ROWS) {
      throw new NotLowered(in.value() + " as a time series");
    }
    return in.channelsLast(dl4jHasChannelsFirst);
  }

  /** Applies a node whose second input is a mask, if there is one. */
  static Value apply(Scope at, String part, Node node, Value series, @Nullable FeatureMask mask) {
    return mask == null ? at.apply(part, node, series) : at.apply(part, node, series, mask.value());
  }

  private static Activations lastStep(LastTimeStepVertex conf, List<Activations> in, Scope at) {
    FeatureMask mask = at.networkInput(conf.getMaskArrayInputName()).mask();
    return new Activations(
        apply(at, "last", PickSteps.LAST, series(in.getFirst(), true), mask),
        ChannelOrder.SAME,
        null);
  }

  private static Activations reversed(
      ReverseTimeSeriesVertex conf, List<Activations> in, Scope at) {
    String masked = conf.getMaskArrayInputName();
    FeatureMask mask = masked == null ? null : at.networkInput(masked).mask();
    return in.getFirst()
        .withChannelsLast(
            apply(at, "reversed", PickSteps.REVERSED, series(in.getFirst(), true), mask), true);
  }

  private static Activations repeated(
      DuplicateToTimeSeriesVertex conf, List<Activations> in, Scope at) {
    Activations like = at.networkInput(conf.getInputName());
    Value row = in.getFirst().value();
    if (in.getFirst().rank() != 1) {
      throw new NotLowered(row + " as a row to repeat");
    }
    Shape result = series(like, true).shape().withWidth(row.shape().width());
    return like.withChannelsLast(at.apply("repeated", new Expand(result), row), true);
  }
}
