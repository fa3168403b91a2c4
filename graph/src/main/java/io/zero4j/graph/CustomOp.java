package io.zero4j.graph;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Op;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * An op of your own, for a {@link Node} to launch: the buffers that it touches, a Java body for the
 * CPU, and a CUDA kernel for a GPU. It is immutable, and each method returns another.
 *
 * <p>Streams are ordered, and memory is shared, by {@link #reads} and {@link #writes} alone, so
 * they must name every buffer that is touched.
 */
public final class CustomOp {
  private final String name;
  private final List<Buffer> reads;
  private final List<Buffer> writes;
  private final @Nullable Runnable body;
  private final List<Launch> launches;

  private CustomOp(
      String name,
      List<Buffer> reads,
      List<Buffer> writes,
      @Nullable Runnable body,
      List<Launch> launches) {
    this.name = name;
    this.reads = reads;
    this.writes = writes;
    this.body = body;
    this.launches = launches;
  }

  /** An op that plans, traces and messages call {@code name}. */
  public static CustomOp named(String name) {
    return new CustomOp(name, List.of(), List.of(), null, List.of());
  }

  /** Adds buffers that it only reads. */
  public CustomOp reads(Buffer... buffers) {
    return new CustomOp(name, joined(reads, List.of(buffers)), writes, body, launches);
  }

  /** Adds buffers that it writes, and may read too. */
  public CustomOp writes(Buffer... buffers) {
    return new CustomOp(name, reads, joined(writes, List.of(buffers)), body, launches);
  }

  /** Its work on the CPU, through {@link Buffer#read} and {@link Buffer#write}. */
  public CustomOp onCpu(Runnable work) {
    return new CustomOp(name, reads, writes, work, launches);
  }

  /**
   * Adds a kernel to launch on a GPU, which is compiled on first use and then cached.
   *
   * <p>The source includes no header. It can use {@code T}, the type of the first buffer among the
   * arguments; {@code KERNEL}, which marks an entry; {@code thread_index()}; {@code widen(x)},
   * which gives a float; and {@code narrow<T>(x)}, which rounds one.
   *
   * @param arguments a declared {@link Buffer} for each pointer; otherwise {@code Integer}, {@code
   *     Long}, {@code Float} or {@code Double}, exactly as the kernel declares them
   */
  public CustomOp onGpu(
      String source, String entry, long blocks, int threads, Object... arguments) {
    Kernel kernel = Kernel.inline("#include \"prelude.cuh\"\n#line 1\n" + source, entry);
    DataType type =
        buffersAmong(Arrays.asList(arguments)).map(Buffer::type).findFirst().orElse(DataType.FP32);
    Launch launch = kernel.with("T", type).launch(blocks, threads, arguments);
    return new CustomOp(name, reads, writes, body, joined(launches, List.of(launch)));
  }

  /** The form that devices run. */
  @Internal
  public Op op() {
    List<Buffer> declared = joined(reads, writes);
    if (writes.isEmpty()
        || !launches.stream()
            .flatMap(launch -> buffersAmong(launch.arguments()))
            .allMatch(declared::contains)) {
      throw new BadInputException(
          "the op "
              + name
              + " does not declare all that it touches: name each buffer in reads() or writes()");
    }
    return new Declared(this);
  }

  private static Stream<Buffer> buffersAmong(List<? extends @Nullable Object> arguments) {
    return arguments.stream().filter(Buffer.class::isInstance).map(Buffer.class::cast);
  }

  private static <T> List<T> joined(List<T> first, List<T> second) {
    return Stream.concat(first.stream(), second.stream()).toList();
  }

  private record Declared(CustomOp op) implements KernelOp {
    @Override
    public String name() {
      return op.name;
    }

    @Override
    public void declare(Accesses accesses) {
      op.reads.forEach(accesses::reads);
      op.writes.forEach(accesses::writes);
    }

    @Override
    public void run(Workers workers) {
      if (op.body == null) {
        throw new BadInputException(
            "the op " + op.name + " cannot run on the CPU: give it a body with onCpu()");
      }
      op.body.run();
    }

    @Override
    public boolean hasKernel() {
      return !op.launches.isEmpty();
    }

    @Override
    public List<Launch> launches() {
      if (!hasKernel()) {
        throw new BadInputException(
            "the op " + op.name + " cannot run on a GPU: give it a kernel with onGpu()");
      }
      return op.launches;
    }
  }
}
