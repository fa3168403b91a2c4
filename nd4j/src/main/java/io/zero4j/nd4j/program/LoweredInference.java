package io.zero4j.nd4j.program;

import io.zero4j.graph.Shape;
import io.zero4j.graph.compile.InferenceBatch;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.schedule.Lane;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

/**
 * Forward passes of a lowered model, between steps. Only at stage 3 do they need the other ranks.
 */
public final class LoweredInference {
  private final Passes passes;
  private final Shards shards;
  private final RowCapacity capacity = new RowCapacity();

  public LoweredInference(Passes passes, Shards shards) {
    this.passes = passes;
    this.shards = shards;
  }

  /**
   * What makes the model's outputs, with DL4J's axes.
   *
   * @throws BadInputException if the batch cannot be lowered
   */
  public Supplier<INDArray[]> outputs(MultiDataSet batch) {
    PlannedPass pass = plan(batch, Purpose.OUTPUT);
    return () -> split(run(pass, batch).orElseThrow(), pass.outputs, BatchShape.rowsOf(batch));
  }

  /**
   * The same from recurrent states, which it then replaces.
   *
   * @param states dense fp32, by the names of their layers
   */
  public Supplier<INDArray[]> timeStep(MultiDataSet batch, Map<String, INDArray> states) {
    int rows = BatchShape.rowsOf(batch);
    PlannedPass pass = passes.plan(BatchShape.of(batch), rows, Purpose.TIME_STEP);
    pass.check(batch);
    return () -> {
      states.forEach(
          (layer, state) ->
              passes.memory().put(FlatArrays.memory(state), onDevice(pass, layer, state)));
      INDArray[] outputs = split(run(pass, batch).orElseThrow(), pass.outputs, rows);
      states.forEach(
          (layer, state) ->
              passes.memory().fetch(onDevice(pass, layer, state), FlatArrays.memory(state)));
      return outputs;
    };
  }

  private static Buffer onDevice(PlannedPass pass, String layer, INDArray state) {
    return pass.request.resources().state(Purpose.TIME_STEP, layer, state.length());
  }

  /** The same for its mean loss, with the regularization terms. */
  public Supplier<Double> score(MultiDataSet batch) {
    PlannedPass pass = plan(batch, Purpose.SCORE);
    return () -> {
      PassMemory memory = passes.memory();
      shards.engine().lanes().issue(Lane.COMPUTE, new Clear(memory.tally));
      run(pass, batch);
      return memory.meanLoss();
    };
  }

  private PlannedPass plan(MultiDataSet batch, Purpose purpose) {
    int rows = BatchShape.rowsOf(batch);
    // One row after a large batch should not cost what that did.
    PlannedPass pass =
        passes.plan(
            BatchShape.of(batch),
            Math.min(capacity.of(rows), Integer.highestOneBit(2 * rows - 1)),
            purpose);
    pass.check(batch);
    capacity.used(rows);
    return pass;
  }

  private Optional<Buffer> run(PlannedPass pass, MultiDataSet batch) {
    PassMemory memory = passes.memory();
    pass.load(memory, batch, 0, 0);
    return pass.run(
        memory, new InferenceBatch(shards.engine(), this::lease, memory.factor, memory.tally));
  }

  private INDArray[] split(Buffer result, List<Shape> outputs, int rows) {
    long width = outputs.stream().mapToLong(Shape::elements).sum();
    INDArray all =
        Nd4j.createUninitializedDetached(
            org.nd4j.linalg.api.buffer.DataType.FLOAT, 'c', rows, width);
    passes.memory().fetch(result.slice(0, rows * width), FlatArrays.memory(all));
    INDArray[] parts = new INDArray[outputs.size()];
    long first = 0;
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      for (int i = 0; i < parts.length; i++) {
        Shape shape = outputs.get(i);
        INDArray part =
            parts.length == 1
                ? all
                : all.get(
                        NDArrayIndex.all(), NDArrayIndex.interval(first, first + shape.elements()))
                    .dup('c');
        parts[i] =
            part.reshape(
                'c',
                LongStream.concat(
                        LongStream.of(rows), shape.sizes().stream().mapToLong(Integer::longValue))
                    .toArray());
        first += shape.elements();
      }
    }
    return parts;
  }

  /** A lease that ranks which do not evaluate go along with. */
  private Lease lease(Unit unit) {
    return shards.forward(shards.blocks().get(shards.units().indexOf(unit))).ofEngine();
  }
}
