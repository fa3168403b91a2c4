package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass.Sample;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.host.Permutation;
import java.util.Optional;
import java.util.stream.LongStream;

/**
 * The endless sequence of samples that a job trains on. It goes round the data epoch after epoch,
 * and knows nothing of ranks or batch sizes.
 *
 * @param heldOut the rows that are never trained on, if the job evaluates
 * @param codec empty where ids cannot be read as text
 * @param fingerprint differs between data that give different ids
 * @param tokenizerAssets what a model that is trained on these is saved with
 */
public record Samples(
    Rows rows,
    boolean shuffle,
    long seed,
    Optional<Rows> heldOut,
    Optional<TextCodec> codec,
    String fingerprint,
    TokenizerAssets tokenizerAssets) {
  /** Rows that come from no file and no tokenizer. */
  public Samples(Rows rows, boolean shuffle, long seed) {
    this(rows, shuffle, seed, Optional.empty(), Optional.empty(), "none", TokenizerAssets.NONE);
  }

  /** The number of samples in one epoch. */
  public long perEpoch() {
    return rows.count();
  }

  /** The held-out rows, or else all others, each once whatever the weights of a mix. */
  public Rows evaluated() {
    return heldOut.orElse(
        rows instanceof MixedRows mixed ? MixedRows.joined(mixed.sources()) : rows);
  }

  /** The sample at {@code position} of the sequence. */
  public Sample read(long position) {
    return rows.read(indexAt(position));
  }

  /** The inputs that are no padding, in the {@code count} samples from {@code position} on. */
  public long tokens(long position, int count) {
    return LongStream.range(position, position + count).map(at -> rows.tokens(indexAt(at))).sum();
  }

  private long indexAt(long position) {
    return shuffle ? Permutation.shuffled(seed, perEpoch(), position) : position % perEpoch();
  }
}
