package io.zero4j.models;

import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.ExpertLoad;
import io.zero4j.graph.compile.OpListing;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.program.MicroBatch;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/** A model's passes over one micro-batch, in fixed memory. */
public interface TrainingPass {
  /**
   * One sequence. The caller sees to it that all ids are in the vocabulary.
   *
   * @param targets the id that should follow each input, or a negative number where no loss is
   *     counted
   * @param positions each input's place in its record; only a packed pass reads them
   */
  @SuppressWarnings("ArrayRecordComponent") // Made for every step, and never compared.
  record Sample(int[] inputs, int[] targets, int[] positions) {
    /** One record. */
    public Sample(int[] inputs, int[] targets) {
      this(inputs, targets, IntStream.range(0, inputs.length).toArray());
    }
  }

  /** INT32 on the device: all that differs between micro-batches, so that one copy fills it. */
  Buffer input();

  /**
   * Writes what {@link #input} must hold for a micro-batch into host memory of its size.
   *
   * @param firstSample how many samples of the run come before these; with the seed, it decides
   *     their dropout masks
   */
  void describe(Buffer onHost, List<Sample> samples, long seed, long firstSample);

  /** See {@link CompiledModel#skipUncounted}. */
  void skipUncounted(int most);

  /** Issues forward and backward: the same leases and ops every time. */
  void run(MicroBatch batch);

  /** Adds the losses to the tally, without dropout and through forward leases alone. */
  void evaluate(MicroBatch batch);

  /** See {@link CompiledModel#memory}. */
  Buffer memory();

  /** The ops of {@link #run}. */
  List<OpListing.Row> ops();

  /** What {@link #run} counts, if the model has experts. */
  Optional<ExpertLoad> expertLoad();
}
