package io.zero4j.trainer.examples;

import static org.bytedeco.cuda.global.cudart.cuLaunchKernel;
import static org.bytedeco.cuda.global.cudart.cuModuleGetFunction;
import static org.bytedeco.cuda.global.cudart.cuModuleLoadData;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrComputeCapabilityMajor;
import static org.bytedeco.cuda.global.cudart.cudaDevAttrComputeCapabilityMinor;
import static org.bytedeco.cuda.global.cudart.cudaDeviceGetAttribute;
import static org.bytedeco.cuda.global.cudart.cudaGetDevice;
import static org.bytedeco.cuda.global.cudart.cudaMalloc;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyAsync;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyHostToDevice;
import static org.bytedeco.cuda.global.cudart.cudaStreamCreateWithFlags;
import static org.bytedeco.cuda.global.cudart.cudaStreamNonBlocking;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCompileProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCreateProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcDestroyProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetCUBIN;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetCUBINSize;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.bytedeco.cuda.cudart.CUfunc_st;
import org.bytedeco.cuda.cudart.CUmod_st;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.cuda.nvrtc._nvrtcProgram;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;
import org.bytedeco.javacpp.SizeTPointer;

/**
 * Trains a deep linear network at stage 3 with a CUDA kernel and a stream of its own, through the
 * engine's public API alone. Rank 0 writes the first and the last weights to the given file.
 */
public final class OwnKernels {
  private static final int WIDTH = 96;
  private static final int LAYERS = 6;
  private static final int GLOBAL_ROWS = 32;
  private static final int STEPS = 10;

  /** c = left x right + keep * c, for matrices with any strides and a dense c of WIDTH columns. */
  private static final String KERNEL =
      """
      typedef long long size;
      extern "C" __global__ void multiply(const float* left, size left_row, size left_step,
          const float* right, size right_step, size right_column, size steps, float* c, size keep) {
        size row = blockIdx.x, column = threadIdx.x, at = row * blockDim.x + column;
        float sum = keep == 0 ? 0 : keep * c[at];
        for (size k = 0; k < steps; k++) {
          sum += left[row * left_row + k * left_step] * right[k * right_step + column * right_column];
        }
        c[at] = sum;
      }
      """;

  private final CUstream_st stream = new CUstream_st();
  private final CUfunc_st multiply = new CUfunc_st();
  private final List<Unit> layers;
  private final int rows;
  private final int firstRow;

  /** Each layer's input, and the gradient of the loss by it. */
  private final long[] inputs = new long[LAYERS];

  private final long[] deltas = new long[LAYERS + 1];

  private OwnKernels(List<Unit> layers, Rank rank) {
    this.layers = layers;
    rows = GLOBAL_ROWS / rank.count();
    firstRow = rows * rank.index();
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "cudaStreamCreate");
    Arrays.setAll(inputs, _ -> allocate());
    Arrays.setAll(deltas, _ -> allocate());
    CUmod_st module = new CUmod_st();
    check(cuModuleLoadData(module, compile()), "cuModuleLoadData");
    check(cuModuleGetFunction(multiply, module, "multiply"), "cuModuleGetFunction");
  }

  public static void main(String[] arguments) throws IOException {
    List<Unit> layers =
        IntStream.range(0, LAYERS).mapToObj(index -> layer("layer" + index)).toList();
    ZeroConfig config =
        ZeroConfig.builder()
            .stage(3)
            .optimizer("SGD", 2e-3)
            // Layers this small would otherwise stay gathered.
            .set("zero_optimization.stage3_param_persistence_threshold", 0)
            .set("zero_optimization.stage3_max_reuse_distance", 0)
            .set("runtime.timeout_seconds", 60)
            .build();
    try (Rank rank = Zero.join();
        Engine engine = Zero.engine(layers, config, rank)) {
      OwnKernels model = new OwnKernels(layers, rank);
      String first = weights(engine, layers);
      for (int step = 0; step < STEPS; step++) {
        model.pass(engine, new Random(step));
        engine.step();
      }
      String last = weights(engine, layers);
      if (rank.index() == 0) {
        Files.write(Path.of(arguments[0]), List.of(first, last));
      }
    }
  }

  private static Unit layer(String name) {
    Initializer initializer = Initializer.normal((float) Math.sqrt(1.0 / WIDTH), 1, name);
    return Unit.of(name, List.of(Parameter.of(name + ".w", initializer, WIDTH, WIDTH)));
  }

  /** Forward and backward for half the squared error. No lease blocks the host. */
  private void pass(Engine engine, Random data) {
    upload(data, inputs[0]);
    upload(data, deltas[LAYERS]);
    for (int index = 0; index < LAYERS; index++) {
      try (Lease lease = engine.forward(layers.get(index), stream.address())) {
        long w = lease.weights(layers.get(index).parameters().getFirst()).address();
        // The last layer subtracts the targets, which leaves the error.
        boolean last = index == LAYERS - 1;
        launch(
            rows,
            inputs[index],
            WIDTH,
            1,
            w,
            WIDTH,
            1,
            WIDTH,
            last ? deltas[LAYERS] : inputs[index + 1],
            last ? -1 : 0);
      }
    }
    for (int index = LAYERS - 1; index >= 0; index--) {
      Parameter parameter = layers.get(index).parameters().getFirst();
      try (Lease lease = engine.backward(layers.get(index), stream.address())) {
        Lease.Gradient gradient = lease.gradient(parameter);
        long delta = deltas[index + 1];
        launch(
            WIDTH,
            inputs[index],
            1,
            WIDTH,
            delta,
            WIDTH,
            1,
            rows,
            gradient.buffer().address(),
            gradient.add() ? 1 : 0);
        launch(
            rows,
            delta,
            WIDTH,
            1,
            lease.weights(parameter).address(),
            1,
            WIDTH,
            WIDTH,
            deltas[index],
            0);
      }
    }
    engine.endMicroBatch(rows, Double.NaN);
  }

  private void launch(int resultRows, long... arguments) {
    try (LongPointer values = new LongPointer(arguments);
        PointerPointer<Pointer> pointers = new PointerPointer<>(arguments.length)) {
      for (int i = 0; i < arguments.length; i++) {
        pointers.put(i, at(values.address() + (long) i * Long.BYTES));
      }
      check(
          cuLaunchKernel(
              multiply,
              resultRows,
              1,
              1,
              WIDTH,
              1,
              1,
              0,
              stream,
              pointers,
              (PointerPointer<?>) null),
          "cuLaunchKernel");
    }
  }

  /** Draws the global batch, and sends this rank's rows. */
  private void upload(Random data, long to) {
    float[] all = new float[GLOBAL_ROWS * WIDTH];
    for (int i = 0; i < all.length; i++) {
      all[i] = (float) data.nextGaussian();
    }
    // A copy from pageable memory is staged before the call returns.
    try (FloatPointer mine =
        new FloatPointer(Arrays.copyOfRange(all, firstRow * WIDTH, (firstRow + rows) * WIDTH))) {
      check(
          cudaMemcpyAsync(at(to), mine, bytes(), cudaMemcpyHostToDevice, stream),
          "cudaMemcpyAsync");
    }
  }

  private long bytes() {
    return (long) rows * WIDTH * Float.BYTES;
  }

  private long allocate() {
    Pointer memory = new Pointer();
    check(cudaMalloc(memory, bytes()), "cudaMalloc");
    return memory.address();
  }

  private static BytePointer compile() {
    int[] device = new int[1];
    int[] major = new int[1];
    int[] minor = new int[1];
    check(cudaGetDevice(device), "cudaGetDevice");
    check(
        cudaDeviceGetAttribute(major, cudaDevAttrComputeCapabilityMajor, device[0]),
        "cudaDeviceGetAttribute");
    check(
        cudaDeviceGetAttribute(minor, cudaDevAttrComputeCapabilityMinor, device[0]),
        "cudaDeviceGetAttribute");
    _nvrtcProgram program = new _nvrtcProgram();
    check(
        nvrtcCreateProgram(
            program,
            new BytePointer(KERNEL),
            new BytePointer("multiply.cu"),
            0,
            (PointerPointer<?>) null,
            (PointerPointer<?>) null),
        "nvrtcCreateProgram");
    try (PointerPointer<BytePointer> options =
            new PointerPointer<>("--gpu-architecture=sm_" + major[0] + minor[0]);
        SizeTPointer size = new SizeTPointer(1)) {
      check(nvrtcCompileProgram(program, 1, options), "nvrtcCompileProgram");
      check(nvrtcGetCUBINSize(program, size), "nvrtcGetCUBINSize");
      BytePointer cubin = new BytePointer(size.get());
      check(nvrtcGetCUBIN(program, cubin), "nvrtcGetCUBIN");
      return cubin;
    } finally {
      nvrtcDestroyProgram(program);
    }
  }

  private static String weights(Engine engine, List<Unit> layers) {
    StringBuilder text = new StringBuilder();
    for (Unit layer : layers) {
      engine.readWeights(
          layer.parameters().getFirst(),
          (_, values) -> {
            for (float value : values) {
              text.append(value).append(' ');
            }
          });
    }
    return text.toString();
  }

  private static Pointer at(long where) {
    return new Pointer() {
      {
        address = where;
      }
    };
  }

  private static void check(int status, String call) {
    if (status != 0) {
      throw new IllegalStateException(call + " returned " + status);
    }
  }
}
