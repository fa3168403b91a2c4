package io.zero4j.models.decoder;

import io.zero4j.runtime.op.AttentionShape;

/**
 * The sizes of a decoder.
 *
 * @param positions the most tokens in a sequence
 * @param keyHeads divides {@code heads}
 * @param innerWidth of the MLP's activation
 */
public record Dimensions(
    int vocabulary,
    int positions,
    int layers,
    int heads,
    int keyHeads,
    int headSize,
    int width,
    int innerWidth) {
  AttentionShape attention(int batch, int length) {
    return new AttentionShape(batch, length, heads, keyHeads, headSize);
  }
}
