package io.zero4j.cuda;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.DropoutMask;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The launches of {@code attention.cu}, which gives a warp to each query or key. */
final class PlainAttention {
  private static final int WARPS = 4;
  private static final int LARGEST_HEAD = 256;

  private PlainAttention() {}

  static List<Launch> launches(AttentionForward op) {
    return List.of(launch(op, "attend", op.shape().queries(), op.output(), op.statistics()));
  }

  static List<Launch> launches(AttentionBackward op) {
    AttentionForward forward = op.forward();
    AttentionShape shape = forward.shape();
    Buffer sums = op.scratch().slice(shape.queries() * shape.headSize(), shape.queries());
    long keys = (long) shape.batch() * shape.keyHeads() * shape.length();
    return List.of(
        launch(
            forward,
            "query_gradients",
            shape.queries(),
            forward.output(),
            forward.statistics(),
            op.outputGradient(),
            op.packedGradient(),
            sums),
        launch(
            forward,
            "key_gradients",
            keys,
            forward.statistics(),
            op.outputGradient(),
            op.packedGradient(),
            sums));
  }

  private static Launch launch(AttentionForward op, String entry, long warps, Buffer... buffers) {
    AttentionShape shape = op.shape();
    if (shape.headSize() > LARGEST_HEAD) {
      throw new BadInputException(
          "attention with a head size of "
              + shape.headSize()
              + " is not supported on the GPU: use more heads, so that each has at most "
              + LARGEST_HEAD
              + " elements");
    }
    DropoutMask mask = op.dropout();
    List<@Nullable Object> arguments =
        new ArrayList<>(
            Arrays.<@Nullable Object>asList(
                warps,
                shape.length(),
                op.positions(),
                shape.window(),
                shape.heads(),
                shape.keyHeads(),
                shape.scale(),
                op.dropoutKeys(),
                mask == null ? 0 : mask.threshold(),
                mask == null ? 1f : mask.scale(),
                op.packed()));
    Collections.addAll(arguments, buffers);
    return Kernel.of(PlainAttention.class, "attention.cu", entry)
        .with("ELEMENT", op.packed().type())
        .with("HEAD_SIZE", shape.headSize())
        .with("CAUSAL", shape.causal())
        .launch(Math.ceilDiv(warps, WARPS), 32 * WARPS, arguments.toArray());
  }
}
