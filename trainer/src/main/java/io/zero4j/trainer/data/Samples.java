package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.host.Counted;

/**
 * The endless sequence of samples that a job trains on. It goes round the data epoch after epoch,
 * and knows nothing of ranks or batch sizes. Sample i of the data is tokens iT to iT + T.
 */
public final class Samples {
  private final Tokens tokens;
  private final int length;
  private final boolean shuffle;
  private final long key;

  /**
   * Cuts tokens into samples of {@code length} inputs and their successors.
   *
   * @throws BadInputException if there are too few for one
   */
  public Samples(Tokens tokens, int length, boolean shuffle, long seed) {
    if (tokens.count() <= length) {
      throw new BadInputException(
          "data.path: %s holds %d tokens, but one sample takes %d (data.sequence_length + 1): use more data or a shorter data.sequence_length"
              .formatted(tokens, tokens.count(), length + 1L));
    }
    this.tokens = tokens;
    this.length = length;
    this.shuffle = shuffle;
    this.key = Counted.key(seed, "shuffle");
  }

  /** The number of samples in one epoch. */
  public long perEpoch() {
    return (tokens.count() - 1) / length;
  }

  /** The {@code length + 1} ids of the sample at {@code position} of the sequence. */
  public int[] read(long position) {
    long epoch = position / perEpoch();
    long index = position % perEpoch();
    long sample =
        shuffle ? new Permutation(Counted.bits(key, epoch), perEpoch()).apply(index) : index;
    int[] ids = new int[length + 1];
    tokens.read(sample * length, ids);
    return ids;
  }
}
