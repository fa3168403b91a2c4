package io.zero4j.config;

import io.zero4j.runtime.DataType;

/**
 * What an ND4J wrapper must know of a config before it has chosen its kernels.
 *
 * @param kernels the word of {@code runtime.kernels}
 */
public record WrapperSettings(String kernels, DataType precision, int accumulation) {
  /** The config must have been resolved without a refusal. */
  public static WrapperSettings of(MergedConfig merged, Context context) {
    Values values = new Values(merged, context);
    BatchSizeResolver.resolve(values, values.context().ranks());
    int accumulation = values.count(BatchSizeResolver.ACCUMULATION);
    return new WrapperSettings(
        values.word("runtime.kernels"),
        Precisions.resolve(values, accumulation).compute(),
        accumulation);
  }
}
