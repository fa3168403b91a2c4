package io.zero4j.nd4j.shard;

import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.runtime.device.RankLocation;
import java.io.File;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The weights and moments of a closed model. {@code ModelSerializer} empties its file before it
 * asks the model for anything, so a refusal would come too late. They take no memory: they lie in
 * one temporary file for each node, which has no name and goes when the model is collected.
 */
final class FinalState {
  /** The disk must have room for this many, so that closing never fills it. */
  private static final int HEADROOM = 4;

  private final Shards shards;

  /** Where each tensor's weights start, in bytes. Its moments follow. */
  private final Map<Tensor, Long> starts = new HashMap<>();

  private long bytes;
  private MemorySegment values = MemorySegment.NULL;
  private @Nullable IOException failure;

  private FinalState(Shards shards) {
    this.shards = shards;
    for (TensorGroup block : shards.blocks()) {
      for (Tensor tensor : block.tensors()) {
        starts.put(tensor, bytes);
        bytes += (1L + moments(tensor)) * tensor.elements() * Float.BYTES;
      }
    }
  }

  private static int moments(Tensor tensor) {
    return tensor.rule().map(TensorRule::moments).orElse(0);
  }

  /** Empty if it cannot be kept. All ranks call this together, as they close. */
  static Optional<FinalState> of(Shards shards) {
    // DL4J's own models, and so its files, end at this size.
    if (shards.weightCopies().elements() > Integer.MAX_VALUE) {
      return Optional.empty();
    }
    FinalState state = new FinalState(shards);
    state.keep();
    if (state.failure != null) {
      UserWarnings.warn(
          "The closed model keeps no weights, so do not give it to ModelSerializer: "
              + state.failure);
    }
    return Optional.of(state).filter(_ -> state.values.byteSize() > 0);
  }

  private void keep() {
    RankLocation location = shards.rank().location();
    int writer = shards.rank().index() / location.ranksPerNode() * location.ranksPerNode();
    File own = null;
    try {
      if (shards.rank().index() == writer) {
        try {
          own = Files.createTempFile("zero4j-closed-", ".bin").toFile();
          write(own);
        } catch (IOException full) {
          failure = full;
        }
      }
      shards.lockstep().awaitClosing();
      String file =
          location.share(own == null || failure != null ? "" : own.toString()).get(writer);
      if (!file.isEmpty()) {
        map(Path.of(file));
      }
      location.share("mapped");
    } finally {
      if (own != null && !own.delete()) {
        own.deleteOnExit();
      }
    }
  }

  private void write(File file) throws IOException {
    if (file.getUsableSpace() < HEADROOM * bytes) {
      throw new IOException(file.getParent() + " (java.io.tmpdir) has too little room");
    }
    try (FileChannel channel = FileChannel.open(file.toPath(), WRITE)) {
      for (TensorGroup block : shards.blocks()) {
        for (Tensor tensor : block.tensors()) {
          for (int moment = AnnouncedCall.NONE; moment < moments(tensor); moment++) {
            long start = start(tensor, moment);
            shards
                .fullState()
                .read(
                    block,
                    tensor,
                    moment,
                    (first, floats) -> write(channel, start + first * Float.BYTES, floats));
          }
        }
      }
    }
  }

  /** Throws nothing, since the other ranks are in the middle of the same read. */
  private void write(FileChannel channel, long at, float[] floats) {
    ByteBuffer chunk = ByteBuffer.allocate(floats.length * Float.BYTES);
    chunk.order(ByteOrder.nativeOrder()).asFloatBuffer().put(floats);
    try {
      while (failure == null && chunk.hasRemaining()) {
        channel.write(chunk, at + chunk.position());
      }
    } catch (IOException full) {
      failure = full;
    }
  }

  private void map(Path file) {
    try (FileChannel channel = FileChannel.open(file, READ)) {
      values = channel.map(FileChannel.MapMode.READ_ONLY, 0, bytes, Arena.ofAuto());
    } catch (IOException unreadable) {
      failure = unreadable;
    }
  }

  private long start(Tensor tensor, int moment) {
    return Objects.requireNonNull(starts.get(tensor))
        + (moment - (long) AnnouncedCall.NONE) * tensor.elements() * Float.BYTES;
  }

  /** One moment of a tensor, or its weights for {@link AnnouncedCall#NONE}. */
  MemorySegment values(Tensor tensor, int moment) {
    return values.asSlice(start(tensor, moment), tensor.elements() * Float.BYTES);
  }
}
