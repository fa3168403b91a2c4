package io.zero4j.runtime.op;

/**
 * The sizes of causal self-attention, scaled by one over the root of the head size. A token's row
 * of the packed input holds its query heads, then its key heads, then its value heads.
 *
 * @param keyHeads divides {@code heads}; consecutive query heads share a key and value head
 */
public record AttentionShape(int batch, int length, int heads, int keyHeads, int headSize) {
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

  /** The operations of one product over the causal half of the scores. */
  long productFlops() {
    return queries() * length * headSize;
  }
}
