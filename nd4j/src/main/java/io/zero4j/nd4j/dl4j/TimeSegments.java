package io.zero4j.nd4j.dl4j;

import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

/** Cuts a batch along time as DL4J's truncated BPTT does. Each segment makes a step. */
final class TimeSegments {
  private TimeSegments() {}

  /**
   * Views of the batch's arrays.
   *
   * @throws BadInputException for a batch that DL4J would pass over with a warning
   */
  static List<RankBatch> of(RankBatch batch, Model model) {
    List<INDArray> arrays =
        Stream.of(batch.features(), batch.labels())
            .filter(Objects::nonNull)
            .flatMap(Arrays::stream)
            .toList();
    List<Long> lengths =
        arrays.stream().filter(array -> array.rank() == 3).map(array -> array.size(2)).toList();
    if (lengths.stream().distinct().count() != 1
        || (model instanceof MultiLayerNetwork && lengths.size() < arrays.size())) {
      throw new BadInputException(
          "truncated BPTT needs features and labels of [rows, size, steps], with as many steps");
    }
    long most =
        model instanceof MultiLayerNetwork network
            ? network.getLayerWiseConfigurations().getTbpttFwdLength()
            : ((ComputationGraph) model).getConfiguration().getTbpttFwdLength();
    List<RankBatch> segments = new ArrayList<>();
    for (long first = 0; first < lengths.getFirst(); first += most) {
      segments.add(cut(batch, first, Math.min(lengths.getFirst(), first + most)));
    }
    return segments;
  }

  private static RankBatch cut(RankBatch batch, long first, long end) {
    UnaryOperator<INDArray> series =
        array ->
            array.rank() == 3
                ? array.get(
                    NDArrayIndex.all(), NDArrayIndex.all(), NDArrayIndex.interval(first, end))
                : array;
    RankBatch data = new RankBatch(batch.features(), batch.labels(), null, null).map(series);
    RankBatch masks =
        new RankBatch(null, null, batch.featuresMasks(), batch.labelsMasks())
            .map(mask -> mask.get(NDArrayIndex.all(), NDArrayIndex.interval(first, end)));
    return new RankBatch(
        data.features(), data.labels(), masks.featuresMasks(), masks.labelsMasks());
  }

  /** The same rows without a loss: what they are in one batch with longer sequences. */
  static RankBatch maskedOut(RankBatch segment) {
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      INDArray[] zeros =
          Arrays.stream(Objects.requireNonNull(segment.labels()))
              .map(
                  labels ->
                      Nd4j.zeros(
                          DataType.FLOAT, labels.size(0), labels.rank() == 3 ? labels.size(2) : 1))
              .toArray(INDArray[]::new);
      return new RankBatch(segment.features(), segment.labels(), segment.featuresMasks(), zeros);
    }
  }
}
