package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.nd4j.update.TensorRule;
import java.util.Collection;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.updater.UpdaterBlock;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Moves moments between the engine and the one array in which DL4J's updater keeps them. */
final class UpdaterState {
  /** Does something with one moment of one tensor, and its part of DL4J's array. */
  @FunctionalInterface
  interface Move {
    void run(TensorGroup block, Tensor tensor, int moment, INDArray values);
  }

  private UpdaterState() {}

  /**
   * DL4J joins neighbours with equal updaters into runs, and lays out each run moment by moment.
   */
  static void each(List<TensorGroup> blocks, BaseMultiLayerUpdater<?> updater, Move move) {
    NavigableMap<Long, UpdaterBlock> runs = new TreeMap<>();
    updater.getUpdaterBlocks().forEach(run -> runs.put((long) run.getParamOffsetStart(), run));
    long start = 0;
    for (TensorGroup block : blocks) {
      for (Tensor tensor : block.tensors()) {
        long at = place(tensor, runs, start, start + block.elements());
        UpdaterBlock run = Objects.requireNonNull(runs.floorEntry(at)).getValue();
        long length = (long) run.getParamOffsetEnd() - run.getParamOffsetStart();
        for (int moment = 0; moment < tensor.rule().map(TensorRule::moments).orElse(0); moment++) {
          long first =
              run.getUpdaterViewOffsetStart() + moment * length + at - run.getParamOffsetStart();
          INDArray state = updater.getStateViewArray();
          move.run(
              block,
              tensor,
              moment,
              FlatArrays.slice(state.reshape(state.length()), first, tensor.elements()));
        }
      }
      start += block.elements();
    }
  }

  /**
   * Where DL4J's updater takes a tensor of the layer from {@code start} to {@code end} to be. A
   * depthwise layer lists its bias last but stores it first, so within one run the memory counts,
   * and across runs the list.
   */
  private static long place(
      Tensor tensor, NavigableMap<Long, UpdaterBlock> runs, long start, long end) {
    long first = Objects.requireNonNull(runs.floorKey(start));
    Collection<UpdaterBlock> ofLayer = runs.subMap(first, end).values();
    return ofLayer.stream()
        .filter(_ -> ofLayer.size() > 1)
        .flatMap(run -> run.getLayersAndVariablesInBlock().stream())
        .filter(
            listed -> listed.getParamOffsetStart() >= start && listed.getParamOffsetEnd() <= end)
        .filter(listed -> tensor.name().endsWith("_" + listed.getParamName()))
        .mapToLong(UpdaterBlock.ParamState::getParamOffsetStart)
        .findFirst()
        .orElse(start + tensor.offset());
  }
}
