package io.zero4j.runtime.op;

/**
 * The sizes of self-attention, scaled by one over the root of the head size. A token's row of the
 * packed input holds its query heads, then its key heads, then its value heads.
 *
 * @param keyHeads divides {@code heads}; consecutive query heads share a key and value head
 * @param causal whether a query sees only the keys up to its own position, or all of them
 */
public record AttentionShape(
    int batch, int length, int heads, int keyHeads, int headSize, boolean causal) {
  /** Causal attention. */
  public AttentionShape(int batch, int length, int heads, int keyHeads, int headSize) {
    this(batch, length, heads, keyHeads, headSize, true);
  }

  /** How many of the first keys a query sees. */
  int keysSeenBy(int query) {
    return causal ? query + 1 : length;
  }

  /** The elements in a token's row of the packed input. */
  public int packedWidth() {
    return (heads + 2 * keyHeads) * headSize;
  }

  /** The elements in a token's row of the output. */
  public int outputWidth() {
    return heads * headSize;
  }

  /** The number of softmaxes, and so of statistics: laid out by batch, head and position. */
  public long queries() {
    return (long) batch * heads * length;
  }

  public float scale() {
    return (float) (1 / Math.sqrt(headSize));
  }

  /**
   * The fp32 scratch of {@link AttentionBackward}: a query gradient, then a sum, for each query.
   */
  public long backwardScratchElements() {
    return queries() * (headSize + 1);
  }

  /** The operations of one GEMM over the scores, of which a causal mask leaves half. */
  public long productFlops() {
    return queries() * length * headSize * (causal ? 1 : 2);
  }
}
