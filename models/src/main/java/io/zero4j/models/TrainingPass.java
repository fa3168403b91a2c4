package io.zero4j.models;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.program.MicroBatch;

/** A model's forward and backward pass over one micro-batch, in fixed memory. */
public interface TrainingPass {
  /**
   * INT32 on the device: the {@link #inputs}, then the {@link #targets}, so one copy fills both.
   */
  Buffer tokens();

  /** The ids of each sequence in turn. The caller sees to it that all are in the vocabulary. */
  default Buffer inputs() {
    return tokens().slice(0, tokens().elements() / 2);
  }

  /** The id that should follow each input, or a negative number where no loss is counted. */
  default Buffer targets() {
    return tokens().slice(tokens().elements() / 2, tokens().elements() / 2);
  }

  /** Issues forward and backward: the same leases and ops every time. */
  void run(MicroBatch batch);
}
