package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.checkpoint.Manifest.Part;
import io.zero4j.sharding.checkpoint.Manifest.Piece;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Looks for NaN and infinity in the weights of one file, as they pass on their way to the disk. */
final class FiniteWeights {
  private final Part file;
  private @Nullable Piece broken;

  FiniteWeights(Part file) {
    this.file = file;
  }

  /** Takes in the bytes that the file has from {@code offset} on. */
  void scan(long offset, MemorySegment bytes) {
    for (Piece piece : file.pieces()) {
      long first = Math.max(offset, piece.offset());
      long end = Math.min(offset + bytes.byteSize(), piece.offset() + piece.bytes());
      if (broken == null
          && first < end
          && !isSound(piece, bytes.asSlice(first - offset, end - first))) {
        broken = piece;
      }
    }
  }

  /** Throws if any weight so far was not finite. */
  void require(Path checkpoint) {
    if (broken != null) {
      throw new RunFailedException(
          "the checkpoint %s is not saved, since %s holds weights that are not finite: the training has diverged. Go on from an earlier checkpoint, with a lower learning rate"
              .formatted(checkpoint, broken.name()));
    }
  }

  /** Whether some of a piece's values are finite, or no weights. */
  static boolean isSound(Piece piece, MemorySegment values) {
    if (!piece.quantity().equals(Piece.WEIGHTS)) {
      return true;
    }
    // Only an exponent of all ones carries into the sign. Without a branch, the loop is vectorized.
    int carries = 0;
    int count = (int) (values.byteSize() / Float.BYTES);
    for (int i = 0; i < count; i++) {
      carries |= (values.getAtIndex(ValueLayout.JAVA_INT_UNALIGNED, i) & 0x7f80_0000) + 0x0080_0000;
    }
    return carries >= 0;
  }
}
