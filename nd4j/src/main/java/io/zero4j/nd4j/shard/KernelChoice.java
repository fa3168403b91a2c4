package io.zero4j.nd4j.shard;

import io.zero4j.config.ResolvedConfig;
import io.zero4j.config.WrapperSettings;
import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import java.util.List;

/** What a wrapper computes with. */
public enum KernelChoice {
  /** ND4J's kernels. */
  ND4J,
  /** zero4j's kernels, and ND4J's for a batch that those do not take. */
  EITHER,
  /** zero4j's kernels. */
  ZERO4J;

  /**
   * Settles {@code runtime.kernels}. All ranks come to the same choice.
   *
   * @param obstacles all that keeps the model from being lowered
   * @param suitsCpu whether lowering it makes a CPU faster, and gives plain DL4J's result
   * @throws BadInputException if it must be lowered and cannot be, or must not be on a GPU
   */
  public static KernelChoice of(
      WrapperSettings asked, Rank rank, List<String> obstacles, boolean suitsCpu) {

    if (asked.kernels().equals("nd4j")) {
      return ND4J;
    }
    String need =
        asked.kernels().equals("zero4j")
            ? "runtime.kernels is zero4j"
            : rank.onGpu()
                ? rank + " is on a GPU"
                : asked.precision() == DataType.BF16 ? "the config asks for bf16" : "";
    if (need.isEmpty()) {
      boolean accumulates = asked.accumulation() > 1;
      return obstacles.isEmpty() && suitsCpu && !accumulates ? EITHER : ND4J;
    }
    if (!obstacles.isEmpty()) {
      throw new BadInputException(
          need
              + ", but zero4j has no kernels for:\n  "
              + String.join("\n  ", obstacles)
              + "\nReplace these, or train in fp32 with runtime.kernels at nd4j, on ranks of Zero.spawn or Zero.joinOnCpu");
    }
    return ZERO4J;
  }

  /** Comes before anything else that needs the rank's device, which it opens. */
  public ResolvedConfig resolve(List<TensorGroup> blocks, ZeroConfig config, Rank rank) {
    return EngineSetup.resolve(blocks, config, rank, this);
  }

  /** As {@code runtime.kernels} has it. */
  public String word() {
    return this == ND4J ? "nd4j" : "zero4j";
  }
}
