package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_BFLOAT16;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_FLOAT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_HALF;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_ADD;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_DIV;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_EXP;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_IDENTITY;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_LOG;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_MUL;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_SUB;
import static org.bytedeco.cuda.global.cudnn.CUDNN_REDUCE_TENSOR_ADD;
import static org.bytedeco.cuda.global.cudnn.CUDNN_REDUCE_TENSOR_MAX;

import io.zero4j.cuda.CudnnGraph.Axes;
import io.zero4j.cuda.CudnnGraph.Tensor;
import io.zero4j.cuda.CudnnPlan.Place;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;
import java.util.List;

/**
 * One pass of attention, spelt in cuDNN's operations straight over the packed buffer. cuDNN knows
 * flash attention as a pattern, so the operations, their order and their types must stay as they
 * are.
 */
final class AttentionGraphs {
  // Places in the lists that buffers() makes.
  private static final int PACKED = 0;
  private static final int OUTPUT = 1;
  private static final int STATISTICS = 2;
  private static final int OUTPUT_GRADIENT = 3;
  private static final int PACKED_GRADIENT = 4;
  private static final int SCRATCH = 5;

  private final CudnnGraph graph;
  private final AttentionShape shape;
  private final int half;
  private final Axes queries;
  private final Axes keys;
  private final Axes scores;
  private final Axes rows;
  private final Axes packedStrides;
  private final Axes outputStrides;
  private final long keyOffsetBytes;
  private final long valueOffsetBytes;

  AttentionGraphs(CudnnGraph graph, AttentionShape shape, DataType type) {
    this.graph = graph;
    this.shape = shape;
    half = type == DataType.BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
    long length = shape.length();
    long size = shape.headSize();
    queries = new Axes(shape.batch(), shape.heads(), length, size);
    keys = new Axes(shape.batch(), shape.keyHeads(), length, size);
    scores = new Axes(shape.batch(), shape.heads(), length, length);
    rows = new Axes(shape.batch(), shape.heads(), length, 1);
    packedStrides = new Axes(length * shape.packedWidth(), size, shape.packedWidth(), 1);
    outputStrides = new Axes(length * shape.outputWidth(), size, shape.outputWidth(), 1);
    keyOffsetBytes = size * shape.heads() * type.bytes();
    valueOffsetBytes = keyOffsetBytes + size * shape.keyHeads() * type.bytes();
  }

  static List<Buffer> buffers(AttentionForward op) {
    return List.of(op.packed(), op.output(), op.statistics());
  }

  static List<Buffer> buffers(AttentionBackward op) {
    AttentionForward forward = op.forward();
    return List.of(
        forward.packed(),
        forward.output(),
        forward.statistics(),
        op.outputGradient(),
        op.packedGradient(),
        op.scratch());
  }

  CudnnPlan forward() {
    Tensor query = packedQueries(PACKED);
    Tensor keyTransposed = packedTransposed(keyOffsetBytes);
    Tensor value = graph.stored(half, keys, packedStrides, Place.in(PACKED, valueOffsetBytes));
    Tensor product = graph.matmul(query, keyTransposed, fp32(scores));
    Tensor score =
        graph.causal(graph.map(CUDNN_POINTWISE_MUL, product, graph.scalar(shape.scale())));
    Tensor largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, score, fp32(rows));
    Tensor power = graph.map(CUDNN_POINTWISE_EXP, graph.map(CUDNN_POINTWISE_SUB, score, largest));
    Tensor total = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, power, fp32(rows));
    graph.mapInto(
        dense(rows, STATISTICS, 0),
        CUDNN_POINTWISE_ADD,
        largest,
        graph.map(CUDNN_POINTWISE_LOG, total));
    Tensor weight = graph.mapInto(graph.virtual(half, scores), CUDNN_POINTWISE_DIV, power, total);
    graph.matmul(weight, value, outputs(OUTPUT));
    return graph.plan();
  }

  CudnnPlan backward() {
    Tensor query = packedQueries(PACKED);
    Tensor keyTransposed = packedTransposed(keyOffsetBytes);
    Tensor valueTransposed = packedTransposed(valueOffsetBytes);
    Tensor output = outputs(OUTPUT);
    Tensor upstream = outputs(OUTPUT_GRADIENT);
    Tensor scale = graph.scalar(shape.scale());

    Tensor dot =
        graph.reduce(
            CUDNN_REDUCE_TENSOR_ADD, graph.map(CUDNN_POINTWISE_MUL, upstream, output), fp32(rows));
    long sumsOffsetBytes = shape.queries() * shape.headSize() * Float.BYTES;
    Tensor sum =
        graph.mapInto(
            dense(rows, SCRATCH, sumsOffsetBytes), CUDNN_POINTWISE_MUL, dot, graph.scalar(1));

    Tensor score =
        graph.map(CUDNN_POINTWISE_MUL, graph.matmul(query, keyTransposed, fp32(scores)), scale);
    Tensor shifted = graph.map(CUDNN_POINTWISE_SUB, score, dense(rows, STATISTICS, 0));
    Tensor weight = graph.map(CUDNN_POINTWISE_EXP, graph.causal(shifted));
    sumOverGroups(transposed(weight), upstream, valueOffsetBytes);

    Tensor ofWeight =
        graph.map(CUDNN_POINTWISE_SUB, graph.matmul(upstream, valueTransposed, fp32(scores)), sum);
    Tensor ofScore =
        graph.map(CUDNN_POINTWISE_MUL, graph.map(CUDNN_POINTWISE_MUL, ofWeight, weight), scale);
    sumOverGroups(transposed(ofScore), query, keyOffsetBytes);

    Tensor key = graph.reshape(keyTransposed, graph.virtual(CUDNN_DATA_FLOAT, keys, packedStrides));
    Tensor ofQuery = graph.matmul(ofScore, key, dense(queries, SCRATCH, 0));
    graph.mapInto(packedQueries(PACKED_GRADIENT), CUDNN_POINTWISE_IDENTITY, ofQuery);
    return graph.plan();
  }

  /**
   * Writes a product for each query head into the gradient, summed over the heads that share a key.
   */
  private void sumOverGroups(Tensor left, Tensor right, long offsetBytes) {
    Tensor gradient =
        graph.stored(half, keys, packedStrides, Place.in(PACKED_GRADIENT, offsetBytes));
    if (shape.heads() == shape.keyHeads()) {
      graph.matmul(left, right, gradient);
    } else {
      graph.reduce(
          CUDNN_REDUCE_TENSOR_ADD,
          graph.matmul(left, right, graph.virtual(half, queries)),
          gradient);
    }
  }

  private Tensor packedQueries(int buffer) {
    return graph.stored(half, queries, packedStrides, Place.in(buffer, 0));
  }

  private Tensor packedTransposed(long offsetBytes) {
    return graph.stored(
        half, keys.transposed(), packedStrides.transposed(), Place.in(PACKED, offsetBytes));
  }

  private Tensor outputs(int buffer) {
    return graph.stored(half, queries, outputStrides, Place.in(buffer, 0));
  }

  private Tensor dense(Axes sizes, int buffer, long offsetBytes) {
    return graph.stored(CUDNN_DATA_FLOAT, sizes, sizes.dense(), Place.in(buffer, offsetBytes));
  }

  private Tensor fp32(Axes sizes) {
    return graph.virtual(CUDNN_DATA_FLOAT, sizes);
  }

  private Tensor transposed(Tensor tensor) {
    Axes sizes = tensor.sizes();
    return graph.reshape(
        tensor, graph.virtual(half, sizes.transposed(), sizes.dense().transposed()));
  }
}
