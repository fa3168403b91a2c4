package io.zero4j.nd4j.program;

import io.zero4j.graph.Shape;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.ref.Reference;
import java.util.function.IntFunction;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** Fills one input of a lowered graph. */
public sealed interface Feed {
  /** Throws {@link BadInputException} if the batch holds numbers that this input cannot. */
  default void check(MultiDataSet batch) {}

  /**
   * Writes host memory, which may have room for more rows. Null stands for a batch without rows.
   */
  void write(@Nullable MultiDataSet batch, Buffer into);

  /** An array of the batch. Rows that only fill the pass up are zeros, and ones in a mask. */
  record FromBatch(BatchArray array, Shape shape) implements Feed {
    /** One thread cannot keep up with a GPU. */
    private static final long TASK_BYTES = 4 << 20;

    @Override
    public void check(MultiDataSet batch) {
      boolean ids = shape.kind() == Shape.Kind.IDS;
      if (ids || array.kind() == BatchArray.Kind.FEATURES_MASK) {
        for (float number : FlatArrays.floats(array.of(batch))) {
          if (ids ? !(number > -1 && number < shape.classes()) : number != 0 && number != 1) {
            throw new BadInputException(
                array
                    + " holds "
                    + number
                    + ", but zero4j's kernels take "
                    + (ids ? "ids from 0 to " + (shape.classes() - 1) : "only 0 and 1")
                    + " there");
          }
        }
      }
    }

    @Override
    public void write(@Nullable MultiDataSet batch, Buffer into) {
      MemorySegment memory = into.segment();
      long given = BatchShape.rowsOf(batch) * shape.elements();
      if (batch != null && shape.kind() == Shape.Kind.IDS) {
        float[] ids = FlatArrays.floats(array.of(batch));
        for (int i = 0; i < ids.length; i++) {
          memory.setAtIndex(ValueLayout.JAVA_INT, i, (int) ids[i]);
        }
      } else if (batch != null) {
        copy(array.of(batch), memory);
      }
      memory.asSlice(given * Float.BYTES).fill((byte) 0);
      for (long i = given; array.isMask() && i < into.elements(); i++) {
        memory.setAtIndex(ValueLayout.JAVA_FLOAT, i, 1);
      }
    }

    private static void copy(INDArray from, MemorySegment to) {
      if (from.dataType() != DataType.FLOAT || !FlatArrays.isRowMajor(from)) {
        FlatArrays.at(to.address(), from.length()).reshape('c', from.shape()).assign(from);
        return;
      }
      MemorySegment source = FlatArrays.memory(from);
      try {
        LongStream.range(0, Math.ceilDiv(source.byteSize(), TASK_BYTES))
            .parallel()
            .forEach(
                task -> {
                  long at = task * TASK_BYTES;
                  MemorySegment.copy(
                      source, at, to, at, Math.min(TASK_BYTES, source.byteSize() - at));
                });
      } finally {
        Reference.reachabilityFence(from);
      }
    }
  }

  /** The same without their fractions, as a cast to integers leaves them. */
  record Truncated(FromBatch source) implements Feed {
    @Override
    public void write(@Nullable MultiDataSet batch, Buffer into) {
      source.write(batch, into);
      MemorySegment memory = into.segment();
      for (long i = 0; i < into.elements(); i++) {
        float number = memory.getAtIndex(ValueLayout.JAVA_FLOAT, i);
        memory.setAtIndex(ValueLayout.JAVA_FLOAT, i, (float) (long) number);
      }
    }
  }

  /** Numbers that the host makes from the number of real rows. They stand at the input's start. */
  record Constants(IntFunction<float[]> source) implements Feed {
    @Override
    public void write(@Nullable MultiDataSet batch, Buffer into) {
      float[] numbers = source.apply(BatchShape.rowsOf(batch));
      into.write(0, numbers, 0, numbers.length);
    }
  }
}
