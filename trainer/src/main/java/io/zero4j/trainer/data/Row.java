package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass.Sample;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The tokens of one sample, without padding: its inputs, and the target of the last.
 *
 * @param marked each id as it is if it counts in the loss, and else {@linkplain #uncounted marked}
 */
@SuppressWarnings("ArrayRecordComponent") // Made for every step, and never compared.
public record Row(int[] marked) {
  /** Marks an id as no target of the loss. */
  static int uncounted(int id) {
    return ~id;
  }

  static int unmarked(int id) {
    return id < 0 ? ~id : id;
  }

  public int[] ids() {
    return Arrays.stream(marked).map(Row::unmarked).toArray();
  }

  /** Whether the token there is a target of the loss. Nothing predicts the first. */
  public boolean counts(int position) {
    return position > 0 && position < marked.length && marked[position] >= 0;
  }

  /** The position of the first token that counts, or the row's end. */
  int firstCounted() {
    return IntStream.range(0, marked.length).filter(this::counts).findFirst().orElse(marked.length);
  }

  /** The number of targets that count. */
  int counted() {
    int counted = 0;
    for (int position = 1; position < marked.length; position++) {
      counted += counts(position) ? 1 : 0;
    }
    return counted;
  }

  boolean hasLoss() {
    return firstCounted() < marked.length;
  }

  /** Padded on the right to {@code length} inputs. */
  Sample toSample(int length) {
    int[] inputs = new int[length];
    int[] targets = new int[length];
    for (int i = 0; i < length; i++) {
      inputs[i] = i < marked.length ? unmarked(marked[i]) : 0;
      targets[i] = counts(i + 1) ? marked[i + 1] : Rows.UNCOUNTED;
    }
    return new Sample(inputs, targets);
  }
}
