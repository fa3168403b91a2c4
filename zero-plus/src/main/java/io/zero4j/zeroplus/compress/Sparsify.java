package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;

/**
 * Adds the decayed residual to the gradients, moves each matrix's top entries into a message, and
 * keeps the rest as the residual.
 *
 * <p>An entry's score is its magnitude over the mean magnitudes of its row and of its column. By
 * magnitude alone, a few loud rows and columns would take the whole budget, while Adam moves the
 * quiet ones just as far. Scores are compared to 14 bits of their mantissa.
 *
 * @param gradients spoilt within the matrices
 * @param residual fp32, laid out like the gradients, and without the loss scale
 */
record Sparsify(
    SparseLayout layout,
    Buffer table,
    Buffer gradients,
    Compressor.ErrorFeedback feedback,
    Buffer residual,
    Buffer message,
    SelectionScratch scratch)
    implements KernelOp {
  /** What a step keeps of the residual. Under Adam, gradients that arrive much later do harm. */
  static final float DECAY = 0.5f;

  /**
   * The share of a matrix's mean that is added to each line's, so that a faded line stays quiet.
   */
  static final float FLOOR = 0.1f;

  static final int DIGIT_BITS = 11;
  static final int BINS = 1 << DIGIT_BITS;

  /** The kernels' scratch. One is enough, since buckets take turns. */
  record SelectionScratch(
      Buffer partials,
      Buffer totals,
      Buffer scales,
      Buffer searches,
      Buffer candidates,
      Buffer starts) {
    static SelectionScratch reserve(List<SparseLayout> layouts, CompressorMemory memory) {
      BiFunction<DataType, ToLongFunction<SparseLayout>, Buffer> largest =
          (type, size) ->
              memory.onDevice(Category.BUFFERS, type, CompressorMemory.most(layouts, size));
      return new SelectionScratch(
          largest.apply(DataType.FP32, layout -> layout.end().partials()),
          largest.apply(DataType.FP32, layout -> layout.end().tiles()),
          largest.apply(DataType.FP32, layout -> layout.end().scales()),
          largest.apply(DataType.INT32, layout -> layout.count() * (BINS + 4L)),
          largest.apply(DataType.INT32, layout -> layout.end().tiles()),
          largest.apply(DataType.INT64, layout -> layout.end().tiles()));
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(table, gradients, feedback.lossFactor(), feedback.gradientFactor())
        .writes(residual, message)
        .scratch(
            gradients,
            scratch.partials,
            scratch.totals,
            scratch.scales,
            scratch.searches,
            scratch.candidates,
            scratch.starts);
  }

  /** The residual is read and written, and read again for each digit. */
  @Override
  public long bytesTouched() {
    return gradients.bytes() + 4 * residual.bytes() + message.bytes();
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        layout.count(),
        1,
        (index, _, arrays) ->
            new HostSelection(this, layout.matrices().get((int) index), arrays).run());
  }

  @Override
  public List<Launch> launches() {
    long tiles = layout.end().tiles();
    Buffer factor = feedback.lossFactor();
    Buffer scales = scratch.scales;
    Buffer searches = scratch.searches;
    Buffer candidates = scratch.candidates;
    int reopened = feedback.reopened() ? 1 : 0;
    return List.of(
        launch(
            "accumulate",
            tiles,
            gradients,
            factor,
            feedback.gradientFactor(),
            reopened,
            DECAY,
            residual,
            scratch.partials,
            scratch.totals),
        launch(
            "scale_lines",
            layout.end().lineBlocks(),
            scratch.partials,
            scratch.totals,
            FLOOR,
            scales,
            searches),
        launch("first_digit", tiles, residual, scales, searches),
        launch("second_digit", tiles, residual, scales, searches, gradients, candidates),
        launch(
            "place_tiles",
            tiles,
            residual,
            scales,
            searches,
            gradients,
            candidates,
            scratch.starts,
            layout.ends(message)),
        launch(
            "emit",
            tiles,
            residual,
            scales,
            searches,
            gradients,
            candidates,
            scratch.starts,
            factor,
            layout.values(message),
            layout.indices(message)));
  }

  private Launch launch(String entry, long blocks, Object... arguments) {
    Object[] all =
        Stream.concat(Stream.of(table, layout.count()), Arrays.stream(arguments)).toArray();
    return layout.kernel(entry, gradients.type()).launch(blocks, SparseLayout.THREADS, all);
  }
}
