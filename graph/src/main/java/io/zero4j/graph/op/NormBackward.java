package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * The backward pass of a norm, in one pass over memory.
 *
 * @param writesOutput whether it writes the norm's output again, which then need not be kept
 * @param add whether to add to {@code inputGradient}, as on a residual stream
 */
public record NormBackward(
    NormForward forward,
    boolean writesOutput,
    Buffer outputGradient,
    Buffer inputGradient,
    boolean add,
    Sums sums)
    implements KernelOp {
  /**
   * The partial column sums that the pass makes, all in the same slabs.
   *
   * @param gain of the gain's gradient
   * @param bias of the bias's gradient; left alone where there is no bias
   * @param residual of what the input's gradient held before it was added to, which is the gradient
   *     of the bias that ends this norm's branch; zero if it is not added to
   */
  public record Sums(PartialSums gain, PartialSums bias, PartialSums residual) {
    /** About the SMs of a large GPU. Each slab is a block, and all should run at once. */
    private static final int MULTIPROCESSORS = 128;

    /** The columns whose sums fit one SM's registers. */
    private static final int RESIDENT_COLUMNS = 6144;

    /** An RMS norm has fewer sums, so that two rows of up to this width fit. */
    private static final int WIDEST_PAIR = 4096;

    private static final int MOST_RESIDENT_BLOCKS = 8;
    private static final int LEAST_HEIGHT = 4;

    public Sums {
      KernelLaunches.checkSize(gain.buffer().elements(), bias.buffer(), residual.buffer());
    }

    /** Takes room from a source of fp32 buffers. */
    public static Sums allocate(
        LongFunction<Buffer> floats, long rows, int width, boolean centered) {
      int least = !centered && width <= WIDEST_PAIR ? 2 : 1;
      int atOnce =
          MULTIPROCESSORS * Math.clamp(RESIDENT_COLUMNS / width, least, MOST_RESIDENT_BLOCKS);
      long slabs = Math.ceilDiv(rows, Math.max(LEAST_HEIGHT, Math.ceilDiv(rows, atOnce)));
      return new Sums(
          new PartialSums(floats.apply(slabs * width), width),
          new PartialSums(floats.apply(slabs * width), width),
          new PartialSums(floats.apply(slabs * width), width));
    }
  }

  public NormBackward {
    KernelLaunches.checkSize(forward.input().elements(), outputGradient, inputGradient);
    KernelLaunches.checkSize(sums.gain.width(), forward.gain());
  }

  private @Nullable Buffer output() {
    return writesOutput ? forward.output() : null;
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(
        forward.input(), forward.gain(), forward.bias(), forward.statistics(), outputGradient);
    accesses.writes(
        output(), inputGradient, sums.gain.buffer(), sums.bias.buffer(), sums.residual.buffer());
  }

  @Override
  public long rereadBytes() {
    return add ? inputGradient.bytes() : 0;
  }

  @Override
  public void run(Workers workers) {
    sums.gain.forEachSlab(inputGradient, workers, this::runSlab);
  }

  private void runSlab(long slab, long firstRow, long endRow, Scratch scratch) {
    int width = forward.width();
    float[] gainSums = sums.gain.start(scratch, 0);
    float[] biasSums = sums.bias.start(scratch, 1);
    float[] residualSums = sums.residual.start(scratch, 2);
    float[] gains = scratch.floats(3, width);
    float[] biases = scratch.floats(4, width);
    float[] normal = scratch.floats(5, width);
    float[] slopes = scratch.floats(6, width);
    float[] earlier = scratch.floats(7, width);
    float[] moments = scratch.floats(8, 2);
    forward.gain().read(0, gains, 0, width);
    forward.readBiases(biases);
    for (long row = firstRow; row < endRow; row++) {
      long at = row * width;
      forward.statistics().read(2 * row, moments, 0, 2);
      forward.input().read(at, normal, 0, width);
      NormForward.center(normal, moments[0], width);
      Simd.scale(normal, 0, width, moments[1]);
      outputGradient.read(at, slopes, 0, width);
      Simd.add(slopes, 0, biasSums, 0, width);
      throughGain(slopes, normal, gains, gainSums, width);
      throughNormalization(slopes, normal, moments[1], width);
      if (add) {
        inputGradient.read(at, earlier, 0, width);
        Simd.add(earlier, 0, residualSums, 0, width);
        Simd.add(earlier, 0, slopes, 0, width);
      }
      inputGradient.write(at, slopes, 0, width);
      if (writesOutput) {
        NormForward.applyWeights(normal, gains, biases, width);
        forward.output().write(at, normal, 0, width);
      }
    }
    sums.gain.write(slab, gainSums);
    if (forward.bias() != null) {
      sums.bias.write(slab, biasSums);
    }
    sums.residual.write(slab, residualSums);
  }

  private static void throughGain(
      float[] slopes, float[] normal, float[] gains, float[] gainSums, int width) {
    for (int i = 0; i < width; i++) {
      float slope = slopes[i];
      gainSums[i] += slope * normal[i];
      slopes[i] = slope * gains[i];
    }
  }

  private void throughNormalization(float[] slopes, float[] normal, float scale, int width) {
    float mean = forward.mean(slopes);
    float along = Simd.dot(slopes, 0, normal, 0, width) / width;
    for (int i = 0; i < width; i++) {
      slopes[i] = scale * (slopes[i] - mean - normal[i] * along);
    }
  }

  @Override
  public List<Launch> launches() {
    Buffer gainSums = sums.gain.buffer();
    Buffer biasSums = sums.bias.buffer();
    Buffer residualSums = sums.residual.buffer();
    int pack =
        KernelLaunches.pack(
            forward.width(),
            forward.input(),
            forward.gain(),
            forward.bias(),
            output(),
            outputGradient,
            inputGradient,
            gainSums,
            biasSums,
            residualSums);
    int threads = forward.threads(pack, 1);
    return List.of(
        forward
            .kernel("norm_backward", pack, threads)
            .with("BACKWARD", true)
            .launch(
                sums.gain.slabs(),
                threads,
                forward.input(),
                forward.gain(),
                forward.bias(),
                output(),
                forward.statistics(),
                outputGradient,
                inputGradient,
                gainSums,
                biasSums,
                residualSums,
                forward.rows(),
                sums.gain.height(inputGradient),
                forward.width(),
                add ? 1 : 0));
  }
}
