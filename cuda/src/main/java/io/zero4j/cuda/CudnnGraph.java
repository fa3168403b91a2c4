package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_MATMUL_COMP_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATIONGRAPH_OPS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_ADESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_BDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_CDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_POINTWISE_BDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_POINTWISE_TDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_POINTWISE_XDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_REDUCTION_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_REDUCTION_XDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_REDUCTION_YDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_RESHAPE_XDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_RESHAPE_YDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_RNG_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_RNG_SEED;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_RNG_YDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_POINTWISE_AXIS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_POINTWISE_MATH_PREC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_POINTWISE_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_REDUCTION_COMP_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_REDUCTION_OPERATOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_RNG_DISTRIBUTION;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_DATA_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_DIMENSIONS;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_IS_BY_VALUE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_IS_VIRTUAL;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_STRIDES;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_UNIQUE_ID;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_MATMUL_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_POINTWISE_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_REDUCTION_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_RNG_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_TENSOR_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_BOOLEAN;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_FLOAT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_INT32;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_ADD;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_BINARY_SELECT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_CMP_GE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_CMP_GT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_CMP_LT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_GEN_INDEX;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_LOGICAL_AND;
import static org.bytedeco.cuda.global.cudnn.CUDNN_RNG_DISTRIBUTION_BERNOULLI;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_DATA_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_POINTWISE_MODE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_RNG_DISTRIBUTION;

import io.zero4j.cuda.Cudnn.Descriptor;
import io.zero4j.cuda.CudnnPlan.Place;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Builds one cuDNN operation graph over four-dimensional tensors. Each operation returns its
 * output.
 */
final class CudnnGraph {
  private static final int NO_AXIS = -1;

  /** A tensor's four sizes, or its four strides in elements. */
  record Axes(long batch, long head, long row, long column) {
    /** The strides of a dense tensor of these sizes. */
    Axes dense() {
      return new Axes(head * row * column, row * column, column, 1);
    }

    Axes transposed() {
      return new Axes(batch, head, column, row);
    }

    long[] toArray() {
      return new long[] {batch, head, row, column};
    }
  }

  record Tensor(Descriptor descriptor, Axes sizes) {}

  private final Cudnn library;
  private final CudnnPlanner planner;
  private final List<Descriptor> operations = new ArrayList<>();
  private final Map<Long, Place> placeOfTensor = new LinkedHashMap<>();
  private long lastId;

  CudnnGraph(Cudnn library, CudnnPlanner planner) {
    this.planner = planner;
    this.library = library;
    library.leaveClosedStream();
  }

  /** A tensor in device memory. */
  Tensor stored(int type, Axes sizes, Axes strides, Place place) {
    return tensor(type, sizes, strides, place, false);
  }

  /** A tensor that exists only inside the fused kernel. */
  Tensor virtual(int type, Axes sizes, Axes strides) {
    return tensor(type, sizes, strides, null, false);
  }

  Tensor virtual(int type, Axes sizes) {
    return virtual(type, sizes, sizes.dense());
  }

  Tensor scalar(float value) {
    return byValue(CUDNN_DATA_FLOAT, Float.floatToRawIntBits(value));
  }

  private Tensor byValue(int type, int bits) {
    long address = library.constant(bits);
    Axes ones = new Axes(1, 1, 1, 1);
    return tensor(type, ones, ones, _ -> address, true);
  }

  private Tensor tensor(
      int type, Axes sizes, Axes strides, @Nullable Place place, boolean byValue) {
    long id = ++lastId;
    if (place != null) {
      placeOfTensor.put(id, place);
    }
    Descriptor descriptor =
        library
            .describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            .code(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
            .longs(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes.toArray())
            .longs(CUDNN_ATTR_TENSOR_STRIDES, strides.toArray())
            .longs(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
            .longs(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16)
            .flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL, place == null)
            .flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE, byValue)
            .finish();
    return new Tensor(descriptor, sizes);
  }

  Tensor matmul(Tensor left, Tensor right, Tensor output) {
    return matmul(left, right, output, Map.of());
  }

  /**
   * The same with the sizes that count in each sequence.
   *
   * @param overrides by the attribute of M, N or K
   */
  Tensor matmul(Tensor left, Tensor right, Tensor output, Map<Integer, Tensor> overrides) {
    Descriptor how =
        library
            .describe(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
            .code(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .finish();
    Descriptor operation =
        library
            .describe(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left.descriptor())
            .refer(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right.descriptor())
            .refer(CUDNN_ATTR_OPERATION_MATMUL_CDESC, output.descriptor())
            .refer(CUDNN_ATTR_OPERATION_MATMUL_DESC, how);
    overrides.forEach((attribute, size) -> operation.refer(attribute, size.descriptor()));
    operations.add(operation.finish());
    return output;
  }

  /** A pointwise operation into a virtual fp32 tensor. */
  Tensor map(int mode, Tensor... inputs) {
    return mapInto(virtual(CUDNN_DATA_FLOAT, inputs[0].sizes()), mode, inputs);
  }

  Tensor mapInto(Tensor output, int mode, Tensor... inputs) {
    return pointwise(mode, CUDNN_DATA_FLOAT, NO_AXIS, output, inputs);
  }

  /** Replaces what lies above the diagonal with minus infinity. */
  Tensor causal(Tensor scores) {
    Tensor row = index(scores, 2);
    return keptWhere(scores, CUDNN_POINTWISE_CMP_GE, row, index(scores, 3));
  }

  /** The same for what lies {@code window} or more below the diagonal. */
  Tensor windowed(Tensor scores, int window) {
    return near(scores, byValue(CUDNN_DATA_INT32, window), CUDNN_POINTWISE_CMP_GT);
  }

  /** The same for what lies further below it than the row's position in its record. */
  Tensor withinRecords(Tensor scores, Tensor positions) {
    return near(scores, positions, CUDNN_POINTWISE_CMP_GE);
  }

  private Tensor near(Tensor scores, Tensor distance, int comparison) {
    Tensor row = index(scores, 2);
    Tensor column = index(scores, 3);
    Tensor end =
        pointwise(
            CUDNN_POINTWISE_ADD,
            CUDNN_DATA_INT32,
            NO_AXIS,
            virtual(CUDNN_DATA_INT32, scores.sizes()),
            column,
            distance);
    return keptWhere(scores, comparison, end, row);
  }

  /** The same for what lies past a sequence's last row or column. */
  Tensor unpadded(Tensor scores, Tensor rows, Tensor columns) {
    Tensor row = index(scores, 2);
    Tensor column = index(scores, 3);
    return keptWhere(
        scores,
        CUDNN_POINTWISE_LOGICAL_AND,
        test(CUDNN_POINTWISE_CMP_LT, row, rows),
        test(CUDNN_POINTWISE_CMP_LT, column, columns));
  }

  private Tensor keptWhere(Tensor scores, int comparison, Tensor left, Tensor right) {
    Tensor seen = test(comparison, left, right);
    return map(CUDNN_POINTWISE_BINARY_SELECT, scores, scalar(Float.NEGATIVE_INFINITY), seen);
  }

  private Tensor test(int mode, Tensor left, Tensor right) {
    return pointwise(
        mode, CUDNN_DATA_BOOLEAN, NO_AXIS, virtual(CUDNN_DATA_BOOLEAN, left.sizes()), left, right);
  }

  private Tensor index(Tensor of, int axis) {
    return pointwise(
        CUDNN_POINTWISE_GEN_INDEX,
        CUDNN_DATA_FLOAT,
        axis,
        virtual(CUDNN_DATA_INT32, of.sizes()),
        of);
  }

  private Tensor pointwise(int mode, int mathType, int axis, Tensor output, Tensor... inputs) {
    Descriptor how =
        library
            .describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .code(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
            .code(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, mathType);
    if (axis != NO_AXIS) {
      how.longs(CUDNN_ATTR_POINTWISE_AXIS, axis);
    }
    Descriptor operation =
        library
            .describe(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how.finish());
    int[] names = {
      CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
      CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
      CUDNN_ATTR_OPERATION_POINTWISE_TDESC
    };
    for (int i = 0; i < inputs.length; i++) {
      operation.refer(names[i], inputs[i].descriptor());
    }
    operations.add(
        operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output.descriptor()).finish());
    return output;
  }

  /** Reduces along the axes on which the output is smaller. */
  Tensor reduce(int operator, Tensor input, Tensor output) {
    Descriptor how =
        library
            .describe(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
            .code(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .code(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, operator)
            .finish();
    operations.add(
        library
            .describe(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how)
            .refer(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, input.descriptor())
            .refer(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, output.descriptor())
            .finish());
    return output;
  }

  /** Ones with the given chance and otherwise zeros, as a function of two INT64 on the device. */
  Tensor bernoulli(double chance, Axes sizes, Tensor seed, Tensor offset) {
    Descriptor how =
        library
            .describe(CUDNN_BACKEND_RNG_DESCRIPTOR)
            .code(
                CUDNN_ATTR_RNG_DISTRIBUTION,
                CUDNN_TYPE_RNG_DISTRIBUTION,
                CUDNN_RNG_DISTRIBUTION_BERNOULLI)
            .number(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, chance)
            .finish();
    Tensor output = virtual(CUDNN_DATA_FLOAT, sizes);
    operations.add(
        library
            .describe(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATION_RNG_YDESC, output.descriptor())
            .refer(CUDNN_ATTR_OPERATION_RNG_DESC, how)
            .refer(CUDNN_ATTR_OPERATION_RNG_SEED, seed.descriptor())
            .refer(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset.descriptor())
            .finish());
    return output;
  }

  Tensor reshape(Tensor input, Tensor output) {
    operations.add(
        library
            .describe(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, input.descriptor())
            .refer(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, output.descriptor())
            .finish());
    return output;
  }

  /** See {@link CudnnPlanner#plan}. */
  CudnnPlan plan() {
    Descriptor graph =
        library
            .describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations.toArray(Descriptor[]::new))
            .handle(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
            .finish();
    return new CudnnPlan(library, planner.plan(library, graph), placeOfTensor);
  }
}
