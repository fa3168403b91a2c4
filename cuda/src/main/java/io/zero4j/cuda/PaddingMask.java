package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_INT32;
import static org.bytedeco.cuda.global.cudnn.CUDNN_POINTWISE_SUB;

import io.zero4j.cuda.CudnnGraph.Axes;
import io.zero4j.cuda.CudnnGraph.Tensor;
import java.util.Map;

/**
 * Up to 9.15.0, cuDNN's backward attention must be told to mask the unused end of its last tile of
 * tokens. So, as in cuDNN's own front end, every sequence states its length there.
 */
final class PaddingMask {
  private static final int M = CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC;
  private static final int N = CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC;
  private static final int K = CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC;
  private static final long LAST_CUDNN_IN_NEED = 91_500;
  private static final long FIRST_CUDNN_WITH_ONE_MASK = 91_000;
  private static final int TILE_TOKENS = 128;

  private final CudnnGraph graph;
  private final long version;
  private final Tensor queries;
  private final Tensor keys;

  /** {@code lengths} is the device address of an int for each sequence. */
  PaddingMask(CudnnGraph graph, long version, int sequences, long lengths) {
    this.graph = graph;
    this.version = version;
    Axes sizes = new Axes(sequences, 1, 1, 1);
    queries = graph.stored(CUDNN_DATA_INT32, sizes, sizes.dense(), _ -> lengths);
    keys = graph.stored(CUDNN_DATA_INT32, sizes, sizes.dense(), _ -> lengths);
  }

  static boolean isNeeded(long version, long length) {
    return version <= LAST_CUDNN_IN_NEED && length % TILE_TOKENS != 0;
  }

  /** The scores less each row's statistics. */
  Tensor shifted(Tensor scores, Tensor statistics) {
    Tensor shifted =
        graph.map(CUDNN_POINTWISE_SUB, graph.unpadded(scores, queries, keys), statistics);
    return version < FIRST_CUDNN_WITH_ONE_MASK ? graph.unpadded(shifted, queries, keys) : shifted;
  }

  /** The sizes of a GEMM of queries by keys. */
  Map<Integer, Tensor> ofScores() {
    return Map.of(M, queries, N, keys);
  }

  /** Those of one that has a row for each key, and sums over queries. */
  Map<Integer, Tensor> ofKeys() {
    return Map.of(M, keys, K, queries);
  }

  /** Those of one that has a row for each query, and sums over keys. */
  Map<Integer, Tensor> ofQueries() {
    return Map.of(M, queries, K, keys);
  }
}
