package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.shard.KernelChoice;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.nd4j.standin.GuardedBuffer;
import io.zero4j.nd4j.standin.Proxies;
import java.util.Set;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * What a graph holds in place of a variable's array. It knows its shape, and fetches its values
 * when somebody needs them: an op for as long as it runs, the user as a loan. A lowered graph has
 * it too: SameDiff asks a variable's array for its shape and gives that array to the user, and any
 * other would hold the whole weights or go stale.
 */
final class LeasedVariable {
  private static final Set<String> SHAPE_ALONE =
      Set.of(
          "shape",
          "rank",
          "length",
          "size",
          "rows",
          "columns",
          "dataType",
          "ordering",
          "stride",
          "elementWiseStride",
          "getId",
          "isEmpty",
          "isScalar",
          "isVector",
          "isVectorOrScalar",
          "isMatrix",
          "isRowVector",
          "isColumnVector",
          "isAttached",
          "isView",
          "isCompressed",
          "isSparse",
          "isR",
          "isZ",
          "isB",
          "isS",
          "shapeInfoDataBuffer",
          "shapeInfoJava",
          "shapeDescriptor");

  private final Shards shards;
  private final TensorGroup block;
  private final BooleanSupplier inSession;

  /**
   * Over the engine's memory, which at stage 3 holds other values outside a lease. A lowered graph
   * asks it for its shape alone.
   */
  private final INDArray view;

  /** Null in a lowered graph, whose views never leave this class. */
  private final @Nullable GuardedBuffer memory;

  private final INDArray standIn;
  private @Nullable INDArray gathered;
  private @Nullable Runnable inPlaceOfUpdate;

  LeasedVariable(Shards shards, TensorGroup block, BooleanSupplier inSession) {
    this.shards = shards;
    this.block = block;
    this.inSession = inSession;
    try (Shards.Leased leased = shards.forward(block)) {
      memory =
          shards.kernels() == KernelChoice.ND4J
              ? new GuardedBuffer(leased.weightsAddress(), block.elements())
              : null;
      view = tensor().over(memory == null ? leased.weights() : FlatArrays.over(memory));
    }
    view.setCloseable(false);
    standIn = Proxies.of(INDArray.class, view, this::handle);
  }

  INDArray standIn() {
    return standIn;
  }

  TensorGroup block() {
    return block;
  }

  Tensor tensor() {
    return block.tensors().getFirst();
  }

  /** SameDiff is about to apply its own update, which is the engine's to make. */
  void replaceUpdate(Runnable handOver) {
    inPlaceOfUpdate = handOver;
  }

  private @Nullable Object handle(Proxies.Call call) {
    if (SHAPE_ALONE.contains(call.name())) {
      return call.passTo(view);
    }
    if (inPlaceOfUpdate != null && (call.name().equals("subi") || call.name().equals("addi"))) {
      Runnable handOver = inPlaceOfUpdate;
      inPlaceOfUpdate = null;
      handOver.run();
      return standIn;
    }
    return switch (call.name()) {
      case "closeable", "wasClosed" -> false;
      case "close", "setCloseable" -> null;
      default -> call.passTo(values());
    };
  }

  private INDArray values() {
    shards.requireOpen();
    if (memory == null || !inSession.getAsBoolean()) {
      return tensor().over(shards.weightCopies().of(block));
    }
    if (!shards.releasesWeights()) {
      return view;
    }
    if (gathered == null) {
      // A copy, since an op may take more variables than the engine has slots.
      INDArray copy = tensor().over(FlatArrays.allocate(block.elements()));
      try (Shards.Leased _ = shards.forward(block)) {
        FlatArrays.copy(view, copy);
      }
      gathered = copy;
    }
    return gathered;
  }

  /** Drops the gathered values. They are freed at once unless something may still view them. */
  void release(boolean mayBeViewed) {
    if (gathered != null && !mayBeViewed) {
      gathered.close();
    }
    gathered = null;
  }

  /** Makes views that a listener or an output has kept fail, since their memory is to be freed. */
  void close() {
    if (memory != null) {
      memory.refuse(
          block.name()
              + " is freed, because its graph's wrapper is closed: use consolidate() before");
    }
  }

  @SuppressWarnings("ReferenceEquality")
  void set(INDArray values) {
    if (values != standIn) {
      INDArray shaped = tensor().shaped(values).dup();
      shards.weightCopies().edit(block, weights -> tensor().over(weights).assign(shaped));
    }
  }
}
