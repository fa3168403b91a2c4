package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.op.Nonlinearity;
import io.zero4j.graph.sequence.Recurrence;
import io.zero4j.graph.sequence.RecurrentCell;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.layers.AbstractLSTM;
import org.deeplearning4j.nn.conf.layers.BaseRecurrentLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.activations.impl.ActivationHardSigmoid;
import org.nd4j.linalg.activations.impl.ActivationSigmoid;

/** An LSTM or a simple RNN: one GEMM for the inputs of all steps, and then the recurrence. */
record RecurrentLowering(RecurrentCell.Kind kind) implements LayerLowering<BaseRecurrentLayer> {
  @Override
  public Activations lower(BaseRecurrentLayer conf, Activations in, Scope at) {
    boolean channelsFirst = conf.getRnnDataFormat() != RNNFormat.NWC;
    Nonlinearity activation = ActivationFunctions.elementwise(conf.getActivationFn()).orElseThrow();
    RecurrentCell cell =
        new RecurrentCell(
            kind,
            Math.toIntExact(conf.getNOut()),
            activation,
            gateOf(conf) instanceof ActivationHardSigmoid);
    Value series =
        at.takesTimeStep() && in.rank() == 1 && channelsFirst
            ? in.value().reshape(1, -1)
            : RecurrentLowerings.series(in, channelsFirst);
    Value inputs = DenseLowering.product(series, at);
    Recurrence node =
        new Recurrence(
            cell,
            at.parameter("RW"),
            kind != RecurrentCell.Kind.LSTM,
            at.carriesState() ? at.state(Recurrence.stateElements(cell)) : null);
    FeatureMask mask = in.mask();
    FeatureMask heeded =
        mask != null && (mask.imposed() || kind == RecurrentCell.Kind.SIMPLE) ? mask : null;
    Activations out =
        in.withChannelsLast(
            RecurrentLowerings.apply(at, "recurrence", node, inputs, heeded), channelsFirst);
    return mask == null || kind == RecurrentCell.Kind.SIMPLE
        ? out
        : out.withMask(new FeatureMask(mask.value(), false));
  }

  private static IActivation gateOf(BaseRecurrentLayer conf) {
    return conf instanceof AbstractLSTM lstm ? lstm.getGateActivationFn() : new ActivationSigmoid();
  }

  @Override
  public List<String> obstacles(BaseRecurrentLayer conf) {
    List<String> reasons = new ArrayList<>();
    IActivation gate = gateOf(conf);
    if (gate.getClass() != ActivationSigmoid.class
        && gate.getClass() != ActivationHardSigmoid.class) {
      reasons.add("its gate activation " + gate);
    }
    if (ActivationFunctions.isSoftmax(conf.getActivationFn())) {
      reasons.add("its softmax");
    }
    if (conf instanceof SimpleRnn simple && simple.hasLayerNorm()) {
      reasons.add("its layer norm");
    }
    return reasons;
  }
}
