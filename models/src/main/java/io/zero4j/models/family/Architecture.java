package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.sharding.Parameter;
import java.util.regex.Pattern;

/** A family's mathematics, from token ids to the last hidden states, under Transformers' names. */
interface Architecture {
  /**
   * What Transformers calls the parts.
   *
   * @param body the module that holds all but the head
   * @param tokens the embedding, within that
   * @param positions the config's key for the longest sequence
   * @param buffers matches the stored tensors that are no weights
   */
  record Names(String body, String tokens, String positions, Pattern buffers) {}

  /**
   * What every decoder has.
   *
   * @param positions the most tokens in a sequence
   * @param tied whether the head is the embedding
   * @param deviation of fresh weights
   */
  record Outline(int vocabulary, int positions, int width, boolean tied, float deviation) {}

  Names names();

  Outline outline();

  Value hiddenStates(Layers body, Value ids, Parameter tokens);

  /** What the routers' load-balancing loss is multiplied by. */
  default float balanceCoefficient() {
    return 0;
  }
}
