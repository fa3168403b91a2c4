package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.File;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.StandardOpenOption;
import java.util.function.Supplier;
import org.deeplearning4j.util.ModelSerializer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * {@link ModelSerializer} empties its file before it asks the model for anything, so a refusal
 * would lose the model that it wrote there before. What it was last given therefore stays in a
 * nameless temporary file, and takes the place of a state that is lost or not finite.
 */
final class SerializerGuard {
  /** The disk must have room for this many, so that the copy never fills it. */
  private static final int HEADROOM = 4;

  private @Nullable MemorySegment weights;
  private @Nullable MemorySegment updaterState;
  private boolean repeats;

  /**
   * Whether the serializer is who called the model. It calls the same {@code params()} as the user,
   * who must get the present weights or the failure, so only the stack tells the two apart.
   */
  static boolean isAsking() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames
                    .map(StackWalker.StackFrame::getClassName)
                    .filter(name -> !name.startsWith(SerializerGuard.class.getPackageName() + "."))
                    .skip(1)
                    .findFirst())
        .filter(ModelSerializer.class.getName()::equals)
        .isPresent();
  }

  /** The present weights; if they cannot be had, those of the last file. */
  synchronized INDArray weights(Supplier<INDArray> present) {
    INDArray values;
    try {
      values = present.get();
    } catch (BadInputException | RunFailedException failure) {
      if (weights == null) {
        throw failure;
      }
      if (!repeats) {
        UserWarnings.warn(
            "ModelSerializer has emptied its file, and gets the model that it wrote last, NOT the present one: "
                + failure.getMessage());
      }
      repeats = true;
      return restored(weights);
    }
    repeats = false;
    if (weights == null || weights.mismatch(FlatArrays.memory(values)) >= 0) {
      weights = kept(values);
      updaterState = null;
    }
    return values;
  }

  /** The updater's state that goes with those weights; null if there is none, or it is lost. */
  synchronized @Nullable INDArray updaterState(Supplier<@Nullable INDArray> present) {
    if (repeats) {
      return updaterState == null ? null : restored(updaterState);
    }
    try {
      INDArray state = present.get();
      updaterState = state == null || state.isEmpty() ? null : kept(state);
      return state;
    } catch (RunFailedException failure) {
      UserWarnings.warn(
          "ModelSerializer gets the weights without the updater's state: " + failure.getMessage());
      return null;
    }
  }

  private static INDArray restored(MemorySegment kept) {
    INDArray values = FlatArrays.allocate(kept.byteSize() / Float.BYTES);
    FlatArrays.memory(values).copyFrom(kept);
    return values;
  }

  /** Null if the disk does not take it, which must not fail the save. */
  private static @Nullable MemorySegment kept(INDArray values) {
    MemorySegment memory = FlatArrays.memory(values);
    if (new File(System.getProperty("java.io.tmpdir")).getUsableSpace()
        < HEADROOM * memory.byteSize()) {
      return notKept("java.io.tmpdir has too little room");
    }
    try (FileChannel file =
        FileChannel.open(
            Files.createTempFile("zero4j-written-", ".bin"),
            StandardOpenOption.READ,
            StandardOpenOption.WRITE,
            StandardOpenOption.DELETE_ON_CLOSE)) {
      for (long at = 0; at < memory.byteSize(); ) {
        at +=
            file.write(
                memory.asSlice(at, Math.min(1 << 24, memory.byteSize() - at)).asByteBuffer());
      }
      return file.map(FileChannel.MapMode.READ_ONLY, 0, memory.byteSize(), Arena.ofAuto());
    } catch (IOException full) {
      return notKept(full.toString());
    } finally {
      Reference.reachabilityFence(values);
    }
  }

  private static @Nullable MemorySegment notKept(String cause) {
    UserWarnings.warn(
        "No copy is kept of what ModelSerializer writes, so a later failure can lose it: " + cause);
    return null;
  }
}
