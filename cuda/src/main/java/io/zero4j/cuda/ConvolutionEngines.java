package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_COMP_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_CONV_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_DILATIONS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_POST_PADDINGS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINECFG_ENGINE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINEHEUR_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINEHEUR_RESULTS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_ENGINE_NUMERICAL_NOTE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATIONGRAPH_OPS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_DATA_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_DIMENSIONS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_STRIDES;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_UNIQUE_ID;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_VARIANT_PACK_WORKSPACE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_ENGINE_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_TENSOR_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BEHAVIOR_NOTE_TYPE_COUNT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_CROSS_CORRELATION;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_BFLOAT16;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_FLOAT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_HALF;
import static org.bytedeco.cuda.global.cudnn.CUDNN_HEUR_MODE_A;
import static org.bytedeco.cuda.global.cudnn.CUDNN_HEUR_MODE_FALLBACK;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_FFT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_TYPE_COUNT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_NUMERICAL_NOTE_WINOGRAD;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_BEHAVIOR_NOTE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_CONVOLUTION_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_DATA_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_FLOAT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_HEUR_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_NUMERICAL_NOTE;

import io.zero4j.cuda.Cudnn.Descriptor;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.ConvolutionShape;
import io.zero4j.runtime.op.Convolve;
import io.zero4j.runtime.op.WindowAxis;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The engines that cuDNN offers for one pass of a convolution, the likeliest to be fast first. */
final class ConvolutionEngines {
  private static final int MOST_OF_A_HEURISTIC = 48;
  private static final long[] IDS = {1, 2, 3};

  /**
   * All that a plan depends on.
   *
   * @param alignment in bytes, of all three buffers
   */
  record Problem(
      Convolve.Direction direction,
      ConvolutionShape shape,
      int batch,
      DataType type,
      int alignment,
      boolean allowTf32) {}

  /** A built engine. */
  record Plan(Cudnn library, Descriptor descriptor, long workspaceBytes) {
    /** Takes the addresses of the input, the filter and the output. */
    Runnable bind(long[] addresses, long workspace, CudaStream stream) {
      library.use(stream); // cuDNN may make streams of its own for it, which a capture forbids.
      Descriptor pack =
          library
              .describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
              .pointers(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
              .longs(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, IDS)
              .pointers(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
              .finish();
      return () -> library.execute(descriptor, pack, stream);
    }
  }

  private final Cudnn library;
  private final Problem problem;
  private final List<Descriptor> engines = new ArrayList<>();

  ConvolutionEngines(Cudnn library, Problem problem) {
    this.library = library;
    this.problem = problem;
    library.leaveClosedStream();
    Descriptor graph =
        library
            .describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation())
            .handle(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
            .finish();
    List<Descriptor> slowToBuild = new ArrayList<>();
    for (int mode : List.of(CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK)) {
      for (Descriptor config : offered(graph, mode)) {
        Descriptor engine =
            config
                .getDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
                .getFirst();
        if (Collections.disjoint(
            inexact(),
            engine.getCodes(
                CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                CUDNN_TYPE_NUMERICAL_NOTE,
                CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
          boolean compiles =
              engine
                  .getCodes(
                      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                      CUDNN_TYPE_BEHAVIOR_NOTE,
                      CUDNN_BEHAVIOR_NOTE_TYPE_COUNT)
                  .contains(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
          (compiles ? slowToBuild : engines).add(config);
        }
      }
    }
    engines.addAll(slowToBuild);
  }

  int count() {
    return engines.size();
  }

  /**
   * Builds an engine.
   *
   * @throws RunFailedException if it cannot do this problem after all
   */
  Plan build(int index) {
    Descriptor plan =
        library
            .describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
            .handle(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
            .refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engines.get(index))
            .finish();
    return new Plan(library, plan, plan.getLong(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  }

  /** What would round more than a GEMM does, or differently from run to run. */
  private Set<Integer> inexact() {
    Set<Integer> notes =
        new HashSet<>(
            List.of(
                CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
    if (problem.type == DataType.FP32 && !problem.allowTf32) {
      Collections.addAll(
          notes,
          CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
          CUDNN_NUMERICAL_NOTE_FFT,
          CUDNN_NUMERICAL_NOTE_WINOGRAD);
    }
    return notes;
  }

  private List<Descriptor> offered(Descriptor graph, int mode) {
    return library
        .describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        .refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .code(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
        .finish()
        .getDescriptors(
            CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MOST_OF_A_HEURISTIC);
  }

  /** cuDNN names the same six attributes anew for each pass. */
  private record Names(
      int operation, int input, int filter, int output, int window, int alpha, int beta) {
    static Names of(Convolve.Direction direction) {
      return switch (direction) {
        case FORWARD ->
            new Names(
                CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
        case BACKWARD_DATA ->
            new Names(
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
        case BACKWARD_FILTER ->
            new Names(
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
      };
    }
  }

  private Descriptor operation() {
    ConvolutionShape shape = problem.shape;
    WindowAxis rows = shape.rows();
    WindowAxis columns = shape.columns();
    Descriptor window =
        library
            .describe(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .code(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .code(
                CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                CUDNN_TYPE_CONVOLUTION_MODE,
                CUDNN_CROSS_CORRELATION)
            .longs(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
            .longs(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, rows.padding(), columns.padding())
            .longs(
                CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, rows.paddingAfter(), columns.paddingAfter())
            .longs(CUDNN_ATTR_CONVOLUTION_DILATIONS, rows.dilation(), columns.dilation())
            .longs(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, rows.stride(), columns.stride())
            .finish();
    Names names = Names.of(problem.direction);
    // cuDNN sees the groups from the filter's having fewer channels than the input.
    return library
        .describe(names.operation)
        .refer(
            names.input,
            tensor(IDS[0], problem.batch, shape.inputs(), rows.input(), columns.input()))
        .refer(
            names.filter,
            tensor(
                IDS[1],
                shape.outputs(),
                shape.inputs() / shape.groups(),
                rows.kernel(),
                columns.kernel()))
        .refer(
            names.output,
            tensor(IDS[2], problem.batch, shape.outputs(), rows.output(), columns.output()))
        .refer(names.window, window)
        .code(names.alpha, CUDNN_TYPE_FLOAT, Float.floatToRawIntBits(1))
        .code(names.beta, CUDNN_TYPE_FLOAT, Float.floatToRawIntBits(0))
        .finish();
  }

  /** cuDNN lists the channels second, however they lie. */
  private Descriptor tensor(long id, long count, long channels, long height, long width) {
    int type =
        switch (problem.type) {
          case BF16 -> CUDNN_DATA_BFLOAT16;
          case FP16 -> CUDNN_DATA_HALF;
          default -> CUDNN_DATA_FLOAT;
        };
    return library
        .describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .code(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .longs(CUDNN_ATTR_TENSOR_DIMENSIONS, count, channels, height, width)
        .longs(CUDNN_ATTR_TENSOR_STRIDES, height * width * channels, 1, width * channels, channels)
        .longs(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .longs(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, problem.alignment)
        .finish();
  }
}
