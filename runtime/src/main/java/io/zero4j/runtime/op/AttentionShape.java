package io.zero4j.runtime.op;

/**
 * The sizes of self-attention. A token's row of the packed input holds its query heads, then its
 * key heads, then its value heads.
 *
 * @param keyHeads divides {@code heads}; consecutive query heads share a key and value head
 * @param causal whether a query sees only the keys up to its own position, or all of them
 * @param window how many keys up to its own position a query sees at most; the length for all
 * @param scale of the scores
 */
public record AttentionShape(
    int batch,
    int length,
    int heads,
    int keyHeads,
    int headSize,
    boolean causal,
    int window,
    float scale) {
  public AttentionShape {
    window = Math.min(window, length);
  }

  /** Attention without a window, scaled by one over the root of the head size. */
  public AttentionShape(
      int batch, int length, int heads, int keyHeads, int headSize, boolean causal) {
    this(
        batch,
        length,
        heads,
        keyHeads,
        headSize,
        causal,
        length,
        (float) (1 / Math.sqrt(headSize)));
  }

  /** Causal attention. */
  public AttentionShape(int batch, int length, int heads, int keyHeads, int headSize) {
    this(batch, length, heads, keyHeads, headSize, true);
  }

  /** The end of the keys that a query sees. */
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

  /**
   * The fp32 scratch of {@link AttentionBackward}: a query gradient, then two sums, for each query.
   */
  public long backwardScratchElements() {
    return queries() * (headSize + 2);
  }

  /** The operations of one GEMM over the scores, without those that are masked. */
  public long gemmFlops() {
    long outside = (long) (length - window) * (length - window);
    return (long) batch * heads * headSize * ((long) length * length * (causal ? 1 : 2) - outside);
  }
}
