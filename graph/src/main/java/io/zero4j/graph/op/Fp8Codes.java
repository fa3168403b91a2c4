package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.EncodedWeights;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * A frozen matrix in E4M3: a byte for each weight and nothing else, so that a GEMM reads it where
 * it lies, alone or stacked with its neighbours.
 *
 * @param source the exact weights
 */
public record Fp8Codes(Initializer source, long elements, SharedScale scale)
    implements EncodedWeights {
  private static final int WEIGHTS_PER_TASK = 1 << 15;

  /**
   * The one scale of the matrices that may be stacked into a GEMM. It is found when it is first
   * needed, so that planning reads no weights.
   */
  public static final class SharedScale {
    private final List<Fp8Codes> members = new ArrayList<>();
    private @Nullable Float value;

    /** The frozen parameter that stands for {@code exact}, in a run of bf16. */
    public synchronized Parameter encode(Parameter exact) {
      members.add(new Fp8Codes(exact.initializer(), exact.elements(), this));
      return exact.encodedAs(members.getLast(), Math.ceilDiv(exact.elements(), Short.BYTES));
    }

    synchronized float value() {
      if (value == null) {
        double maximum = members.stream().mapToDouble(Fp8Codes::maximum).max().orElseThrow();
        value = Fp8Format.E4M3.scaleFor((float) maximum);
      }
      return value;
    }
  }

  /** Puts a shared scale where GEMMs read it. */
  public record SetScale(SharedScale scale, Buffer into) implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.writes(into);
    }

    @Override
    public void run(Workers workers) {
      into.write(0, new float[] {scale.value()}, 0, 1);
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(Fp8Codes.class, "fp8.cu", "fp8_set_scale").launch(1, 1, into, scale.value()));
    }
  }

  /** Turns a matrix's codes into numbers, for a pass that does not run in FP8. */
  public record Decode(SharedScale scale, Buffer codes, Buffer weights) implements KernelOp {
    private static final int PACK = 8;
    private static final int THREADS = 256;

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(codes).writes(weights);
    }

    @Override
    public void run(Workers workers) {
      workers.tiles(
          weights.elements(),
          (first, count, scratch) -> {
            float[] values = scratch.floats(0, count);
            Fp8Format.E4M3.decode(codes.segment().asSlice(first, count), scale.value(), values, 0);
            weights.write(first, values, 0, count);
          });
    }

    @Override
    public List<Launch> launches() {
      long packs = weights.elements() / PACK;
      return List.of(
          Kernel.of(Fp8Codes.class, "fp8.cu", "fp8_decode")
              .launch(Math.ceilDiv(packs, THREADS), THREADS, codes, scale.value(), weights, packs));
    }
  }

  private double maximum() {
    return LongStream.range(0, Math.ceilDiv(elements, WEIGHTS_PER_TASK))
        .parallel()
        .mapToObj(task -> read(task * WEIGHTS_PER_TASK))
        .mapToDouble(values -> Fp8Format.maximum(values, 0, values.length))
        .max()
        .orElse(0);
  }

  @Override
  public int blockWeights() {
    return 1;
  }

  @Override
  public int blockBytes() {
    return 1;
  }

  @Override
  public Op encode(Buffer weights, Buffer bytes) {
    return new Encode(weights, 1 / scale.value(), bytes);
  }

  private record Encode(Buffer weights, float factor, Buffer codes) implements KernelOp {
    private static final int THREADS = 256;

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(weights).writes(codes);
    }

    @Override
    public void run(Workers workers) {
      MemorySegment bytes = codes.segment();
      workers.tiles(
          weights.elements(),
          (first, count, scratch) -> {
            float[] values = scratch.floats(0, count);
            weights.read(first, values, 0, count);
            for (int i = 0; i < count; i++) {
              bytes.set(
                  ValueLayout.JAVA_BYTE, first + i, Fp8Format.E4M3.encode(values[i] * factor));
            }
          });
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(Fp8Codes.class, "fp8.cu", "fp8_encode")
              .launch(
                  Math.ceilDiv(weights.elements(), THREADS),
                  THREADS,
                  weights,
                  factor,
                  codes,
                  weights.elements()));
    }
  }

  private float[] read(long start) {
    float[] values = new float[(int) Math.min(WEIGHTS_PER_TASK, elements - start)];
    source.fill(start, values);
    return values;
  }
}
