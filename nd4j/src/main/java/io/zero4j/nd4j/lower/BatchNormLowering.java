package io.zero4j.nd4j.lower;

import io.zero4j.graph.cnn.BatchNorm;
import io.zero4j.graph.cnn.FusesRelu;
import java.util.List;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;

/** Batch norm over the rows of all ranks. As in DL4J, it passes over its activation. */
final class BatchNormLowering implements LayerLowering<BatchNormalization> {
  @Override
  public List<String> obstacles(BatchNormalization conf) {
    return conf.isLockGammaBeta() && conf.getGamma() != 1
        ? List.of("a locked gamma that is not 1")
        : List.of();
  }

  @Override
  public Activations lower(BatchNormalization conf, Activations in, Scope at) {
    boolean locked = conf.isLockGammaBeta();
    BatchNorm norm =
        new BatchNorm(
            locked ? null : at.parameter("gamma"),
            locked ? null : at.parameter("beta"),
            new BatchNorm.Running(
                at.parameter("mean"),
                at.parameter(conf.isUseLogStd() ? "log10stdev" : "var"),
                conf.isUseLogStd(),
                (float) (1 - conf.getDecay())),
            (float) conf.getEps(),
            at.training(),
            at.training() && at.ranks() > 1 ? at.communicator() : null,
            FusesRelu.LINEAR);
    return in.rank() == 3
        ? ImageInput.images(in, conf.getCnn2DFormat()).through(norm, at)
        : in.with(at.apply("layer", norm, in.rows()));
  }
}
