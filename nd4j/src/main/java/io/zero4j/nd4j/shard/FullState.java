package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.WeightSink;
import io.zero4j.sharding.store.Quantity;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.function.Consumer;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Copies whole weights and moments out of the shards, and into them. One rank may read alone, while
 * all ranks write together.
 */
public final class FullState {
  private final Shards shards;

  FullState(Shards shards) {
    this.shards = shards;
  }

  /** Copies a block's exact weights into a vector. */
  public void read(TensorGroup block, INDArray into) {
    if (shards.readsMasters() || shards.isClosed()) {
      block
          .tensors()
          .forEach(tensor -> read(block, tensor, AnnouncedCall.NONE, tensor.slice(into)));
    } else {
      try (Shards.Leased leased = shards.forward(block)) {
        leased.fetch();
        FlatArrays.copy(leased.weights(), into);
      }
    }
  }

  /** Copies one moment of a block's tensor into a vector. */
  public void readMoment(TensorGroup block, Tensor tensor, int moment, INDArray into) {
    read(block, tensor, moment, into);
  }

  private void read(TensorGroup block, Tensor tensor, int moment, INDArray into) {
    MemorySegment memory = FlatArrays.memory(into);
    if (shards.isClosed()) {
      memory.copyFrom(shards.finalState().values(tensor, moment));
    } else {
      shards.requireOpen();
      read(
          block,
          tensor,
          moment,
          (first, values) ->
              MemorySegment.copy(
                  values, 0, memory, ValueLayout.JAVA_FLOAT, first * Float.BYTES, values.length));
    }
  }

  void read(TensorGroup block, Tensor tensor, int moment, WeightSink sink) {
    shards.lockstep().read(shards.number(block), block.tensors().indexOf(tensor), moment, sink);
  }

  /** Sets a block's weights to what {@code fill} writes into zeros on rank 0. */
  public void start(TensorGroup block, Consumer<INDArray> fill) {
    try (TemporaryArray values = new TemporaryArray(block.elements())) {
      if (shards.rank().index() == 0) {
        fill.accept(values.array());
      }
      write(block, values.array());
    }
  }

  /** Gives a tensor's moments their updater's first values. */
  void startMoments(Tensor tensor) {
    float[] first = tensor.rule().map(TensorRule::initialMoments).orElse(new float[0]);
    for (int moment = 0; moment < first.length; moment++) {
      if (first[moment] != 0) {
        shards
            .engine()
            .state()
            .write(
                shards.parameter(tensor),
                Quantity.moment(moment),
                Initializer.constant(first[moment]));
      }
    }
  }

  /** Sets the weights, and the vector, to rank 0's vector. */
  void write(TensorGroup block, INDArray values) {
    meetToWrite(block);
    block.tensors().forEach(tensor -> write(tensor, Quantity.WEIGHTS, tensor.slice(values)));
    shards.keepGathered(block);
  }

  private void write(Tensor tensor, Quantity quantity, INDArray from) {
    shards.collectives().broadcast("values of " + tensor.name(), from);
    MemorySegment memory = FlatArrays.memory(from);
    shards
        .engine()
        .state()
        .write(
            shards.parameter(tensor),
            quantity,
            (first, values) ->
                MemorySegment.copy(
                    memory, ValueLayout.JAVA_FLOAT, first * Float.BYTES, values, 0, values.length));
  }

  /** Sets one moment of a block's tensor to rank 0's vector. */
  public void writeMoment(TensorGroup block, Tensor tensor, int moment, INDArray values) {
    meetToWrite(block);
    try (TemporaryArray copy = new TemporaryArray(tensor.elements())) {
      FlatArrays.copy(values, copy.array());
      write(tensor, Quantity.moment(moment), copy.array());
    }
  }

  private void meetToWrite(TensorGroup block) {
    shards.requireOpen();
    shards.lockstep().meet(RankAction.WRITE, shards.number(block));
  }

  /** On rank 0, says that it has read all that it saves. The others serve its reads until then. */
  public void endSave() {
    shards.lockstep().meet(RankAction.SAVE, AnnouncedCall.NONE);
  }
}
