package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;
import java.util.function.LongFunction;

/**
 * Turns the gradient of a {@link QkNormForward}'s output into that of its input, in place, and
 * makes the partial sums of both gains' gradients. It does not touch the forward op's output.
 */
public record QkNormBackward(
    QkNormForward forward, Buffer gradient, PartialSums queryGain, PartialSums keyGain)
    implements KernelOp {
  /** Each slab is a block, and this many fill a large GPU. */
  private static final int MOST_SLABS = 1024;

  public QkNormBackward {
    KernelLaunches.checkSize(forward.input().elements(), gradient);
    KernelLaunches.checkSize(queryGain.buffer().elements(), keyGain.buffer());
  }

  /** Room for one gain's sums, from a source of fp32 buffers. */
  public static PartialSums sums(LongFunction<Buffer> floats, AttentionShape shape) {
    long slabs = Math.min(MOST_SLABS, (long) shape.batch() * shape.length());
    return new PartialSums(floats.apply(slabs * shape.headSize()), shape.headSize());
  }

  private long height() {
    return Math.ceilDiv(forward.tokens(), queryGain.slabs());
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(forward.input(), forward.queryGain(), forward.keyGain());
    accesses.writes(gradient, queryGain.buffer(), keyGain.buffer());
  }

  @Override
  public long rereadBytes() {
    return gradient.bytes();
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(queryGain.slabs(), 1, (slab, _, scratch) -> runSlab(slab, scratch));
  }

  private void runSlab(long slab, Scratch scratch) {
    AttentionShape shape = forward.shape();
    int size = shape.headSize();
    int width = forward.normedHeads() * size;
    float[] querySums = queryGain.start(scratch, 0);
    float[] keySums = keyGain.start(scratch, 1);
    float[] gains = forward.gains(scratch, 2);
    float[] normal = scratch.floats(3, width);
    float[] slopes = scratch.floats(4, width);
    long end = Math.min(forward.tokens(), (slab + 1) * height());
    for (long token = slab * height(); token < end; token++) {
      forward.input().read(token * shape.packedWidth(), normal, 0, width);
      gradient.read(token * shape.packedWidth(), slopes, 0, width);
      for (int at = 0; at < width; at += size) {
        boolean isQuery = at < shape.outputWidth();
        float[] sums = isQuery ? querySums : keySums;
        float scale = forward.normalize(normal, at);
        for (int i = 0; i < size; i++) {
          sums[i] += slopes[at + i] * normal[at + i];
          slopes[at + i] *= gains[(isQuery ? 0 : size) + i];
        }
        float along = Simd.dot(slopes, at, normal, at, size) / size;
        for (int i = at; i < at + size; i++) {
          slopes[i] = scale * (slopes[i] - normal[i] * along);
        }
      }
      gradient.write(token * shape.packedWidth(), slopes, 0, width);
    }
    queryGain.write(slab, querySums);
    keyGain.write(slab, keySums);
  }

  @Override
  public List<Launch> launches() {
    int pack =
        KernelLaunches.pack(
            forward.shape().headSize(),
            forward.input(),
            forward.queryGain(),
            forward.keyGain(),
            gradient);
    return List.of(
        forward
            .kernel("qk_norm_backward", pack)
            .launch(
                queryGain.slabs(),
                QkNormForward.THREADS,
                forward.input(),
                forward.queryGain(),
                forward.keyGain(),
                gradient,
                queryGain.buffer(),
                keyGain.buffer(),
                forward.tokens(),
                height(),
                forward.epsilon()));
  }
}
