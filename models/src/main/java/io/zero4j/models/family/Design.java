package io.zero4j.models.family;

import io.zero4j.models.decoder.Architecture;
import io.zero4j.models.decoder.Block;
import io.zero4j.models.layer.Embedding;
import io.zero4j.models.layer.Norm;
import io.zero4j.sharding.Parameter;
import java.util.regex.Pattern;

/** The layers of one family, which {@link Family} puts together as every decoder has them. */
interface Design {
  /**
   * What Transformers calls the parts.
   *
   * @param prefix stands before the next three, and before every other name but the head's
   * @param buffers matches the stored tensors that are no weights
   */
  record Names(String prefix, String tokens, String blocks, String lastNorm, Pattern buffers) {}

  Names names();

  Architecture architecture();

  /** Whether the head is the embedding where a config does not say. */
  boolean tiedByDefault();

  Embedding embedding(Weights weights, Parameter tokens);

  Norm norm(Weights weights, String name);

  /** The first half of the block called {@code name}. */
  Block.Branch attention(Weights weights, String name);

  /** The second half of the block called {@code name}. */
  Block.Branch mlp(Weights weights, String name);
}
