package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_BFLOAT16;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_FLOAT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_HALF;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_INT32;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_INT64;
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
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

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
  private static final int DROPOUT_KEYS = 3;
  private static final int POSITIONS = 4;
  private static final int OUTPUT_GRADIENT = 5;
  private static final int PACKED_GRADIENT = 6;
  private static final int SCRATCH = 7;

  private final CudnnGraph graph;
  private final AttentionShape shape;
  private final int half;
  private final float dropoutRate;
  private final boolean hasPositions;
  private final Axes queries;
  private final Axes keys;
  private final Axes scores;
  private final Axes rows;
  private final Axes packedStrides;
  private final Axes outputStrides;
  private final long keyOffsetBytes;
  private final long valueOffsetBytes;

  AttentionGraphs(
      CudnnGraph graph,
      AttentionShape shape,
      DataType type,
      float dropoutRate,
      boolean hasPositions) {
    this.hasPositions = hasPositions;
    this.dropoutRate = dropoutRate;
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
    // No tensor refers to the place of what is absent.
    return List.of(
        op.packed(),
        op.output(),
        op.statistics(),
        Objects.requireNonNullElse(op.dropoutKeys(), op.packed()),
        Objects.requireNonNullElse(op.positions(), op.packed()));
  }

  static List<Buffer> buffers(AttentionBackward op) {
    List<Buffer> all = new ArrayList<>(buffers(op.forward()));
    Collections.addAll(all, op.outputGradient(), op.packedGradient(), op.scratch());
    return all;
  }

  CudnnPlan forward() {
    Tensor query = packedQueries(PACKED);
    Tensor keyTransposed = packedTransposed(keyOffsetBytes);
    Tensor value = graph.stored(half, keys, packedStrides, Place.in(PACKED, valueOffsetBytes));
    Tensor product = graph.matmul(query, keyTransposed, fp32(scores));
    Tensor score = visible(graph.map(CUDNN_POINTWISE_MUL, product, graph.scalar(shape.scale())));
    Tensor largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, score, fp32(rows));
    Tensor power = graph.map(CUDNN_POINTWISE_EXP, graph.map(CUDNN_POINTWISE_SUB, score, largest));
    Tensor total = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, power, fp32(rows));
    graph.mapInto(
        dense(rows, STATISTICS, 0),
        CUDNN_POINTWISE_ADD,
        largest,
        graph.map(CUDNN_POINTWISE_LOG, total));
    Tensor weight = graph.virtual(half, scores);
    if (dropoutRate == 0) {
      graph.mapInto(weight, CUDNN_POINTWISE_DIV, power, total);
    } else {
      Tensor kept =
          graph.map(CUDNN_POINTWISE_MUL, graph.map(CUDNN_POINTWISE_DIV, power, total), mask());
      graph.mapInto(weight, CUDNN_POINTWISE_MUL, kept, graph.scalar(1 / (1 - dropoutRate)));
    }
    graph.matmul(weight, value, outputs(OUTPUT));
    return graph.plan();
  }

  CudnnPlan backward(@Nullable PaddingMask padding) {
    Map<Integer, Tensor> ofScores = padding == null ? Map.of() : padding.ofScores();
    Map<Integer, Tensor> ofKeys = padding == null ? Map.of() : padding.ofKeys();
    Map<Integer, Tensor> ofQueries = padding == null ? Map.of() : padding.ofQueries();
    Tensor query = packedQueries(PACKED);
    Tensor keyTransposed = packedTransposed(keyOffsetBytes);
    Tensor valueTransposed = packedTransposed(valueOffsetBytes);
    Tensor output = outputs(OUTPUT);
    Tensor upstream = outputs(OUTPUT_GRADIENT);
    Tensor scale = graph.scalar(shape.scale());
    Tensor mask = dropoutRate == 0 ? null : mask();
    Tensor keptScale = dropoutRate == 0 ? null : graph.scalar(1 / (1 - dropoutRate));

    Tensor dot =
        graph.reduce(
            CUDNN_REDUCE_TENSOR_ADD, graph.map(CUDNN_POINTWISE_MUL, upstream, output), fp32(rows));
    long sumsOffsetBytes = shape.queries() * shape.headSize() * Float.BYTES;
    Tensor sum =
        graph.mapInto(
            dense(rows, SCRATCH, sumsOffsetBytes),
            CUDNN_POINTWISE_MUL,
            dot,
            graph.scalar(1 - dropoutRate));

    Tensor score =
        graph.map(
            CUDNN_POINTWISE_MUL, graph.matmul(query, keyTransposed, fp32(scores), ofScores), scale);
    Tensor statistics = dense(rows, STATISTICS, 0);
    Tensor shifted =
        padding == null
            ? graph.map(CUDNN_POINTWISE_SUB, score, statistics)
            : padding.shifted(score, statistics);
    Tensor weight = graph.map(CUDNN_POINTWISE_EXP, visible(shifted));
    sumOverGroups(
        transposed(times(times(weight, mask), keptScale)), upstream, valueOffsetBytes, ofKeys);

    Tensor ofWeight =
        graph.map(
            CUDNN_POINTWISE_SUB,
            times(graph.matmul(upstream, valueTransposed, fp32(scores), ofScores), mask),
            sum);
    Tensor ofScore = times(times(times(ofWeight, weight), keptScale), scale);
    sumOverGroups(transposed(ofScore), query, keyOffsetBytes, ofKeys);

    Tensor key = graph.reshape(keyTransposed, graph.virtual(CUDNN_DATA_FLOAT, keys, packedStrides));
    Tensor ofQuery = graph.matmul(ofScore, key, dense(queries, SCRATCH, 0), ofQueries);
    graph.mapInto(packedQueries(PACKED_GRADIENT), CUDNN_POINTWISE_IDENTITY, ofQuery);
    return graph.plan();
  }

  /**
   * Writes a product for each query head into the gradient, summed over the heads that share a key.
   */
  private void sumOverGroups(
      Tensor left, Tensor right, long offsetBytes, Map<Integer, Tensor> sizes) {
    Tensor gradient =
        graph.stored(half, keys, packedStrides, Place.in(PACKED_GRADIENT, offsetBytes));
    if (shape.heads() == shape.keyHeads()) {
      graph.matmul(left, right, gradient, sizes);
    } else {
      graph.reduce(
          CUDNN_REDUCE_TENSOR_ADD,
          graph.matmul(left, right, graph.virtual(half, queries), sizes),
          gradient);
    }
  }

  /** cuDNN counts a mask of its own for the whole micro-batch, from the first sequence's key. */
  private Tensor mask() {
    Axes one = new Axes(1, 1, 1, 1);
    Place key = Place.in(DROPOUT_KEYS, 0);
    return graph.bernoulli(
        1 - dropoutRate,
        scores,
        graph.stored(CUDNN_DATA_INT64, one, one, key),
        graph.stored(CUDNN_DATA_INT64, one, one, key));
  }

  private Tensor visible(Tensor score) {
    Tensor past = shape.causal() ? graph.causal(score) : score;
    Tensor near = shape.window() < shape.length() ? graph.windowed(past, shape.window()) : past;
    Axes tokens = new Axes(shape.batch(), 1, shape.length(), 1);
    return hasPositions
        ? graph.withinRecords(
            near, graph.stored(CUDNN_DATA_INT32, tokens, tokens.dense(), Place.in(POSITIONS, 0)))
        : near;
  }

  private Tensor times(Tensor tensor, @Nullable Tensor factor) {
    return factor == null ? tensor : graph.map(CUDNN_POINTWISE_MUL, tensor, factor);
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
