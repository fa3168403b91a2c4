package io.zero4j.config;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import java.util.List;
import java.util.OptionalLong;

/**
 * What a config is resolved for.
 *
 * @param hiddenSize of the model, which sizes {@code "auto"} buckets
 * @param unusedModelKeys the keys of its {@code config.json} that the model does not read
 * @param bf16 whether it is a GPU with bf16 arithmetic
 * @param fp8 whether it is one with FP8 GEMMs
 */
public record Context(
    int ranks,
    boolean gpu,
    OptionalLong hiddenSize,
    List<String> unusedModelKeys,
    Use use,
    boolean bf16,
    boolean fp8) {
  /** Who reads the config. */
  public enum Use {
    /** The trainer, which needs a model, data, steps, batch sizes and an optimizer. */
    JOB,
    /** {@code check} of a file without a model: a job that another file will complete. */
    PART_OF_JOB,
    /** The Java API, whose caller brings the model and the batches, and maybe the optimizer. */
    LIBRARY,
    /** The Java API's trainer, whose caller brings a model and samples. */
    OWN_MODEL
  }

  public Context {
    if (ranks < 1) {
      throw new BadInputException("the number of ranks must be at least 1, not " + ranks);
    }
  }

  /** A GPU is taken to be like this machine's, or a recent one if it has none. */
  public Context(int ranks, boolean gpu, OptionalLong hiddenSize, Use use) {
    this(
        ranks,
        gpu,
        hiddenSize,
        List.of(),
        use,
        gpu && GpuBackend.find().map(GpuBackend::hasBf16).orElse(true),
        gpu && GpuBackend.find().map(GpuBackend::hasFp8).orElse(true));
  }

  public static Context job(int ranks, boolean gpu, long hiddenSize) {
    return new Context(ranks, gpu, OptionalLong.of(hiddenSize), Use.JOB);
  }

  public static Context library(int ranks, boolean gpu) {
    return new Context(ranks, gpu, OptionalLong.empty(), Use.LIBRARY);
  }

  public static Context ownModel(int ranks, boolean gpu) {
    return new Context(ranks, gpu, OptionalLong.empty(), Use.OWN_MODEL);
  }

  public Context withUnusedModelKeys(List<String> keys) {
    return new Context(ranks, gpu, hiddenSize, keys, use, bf16, fp8);
  }

  boolean isLibrary() {
    return use == Use.LIBRARY || use == Use.OWN_MODEL;
  }
}
