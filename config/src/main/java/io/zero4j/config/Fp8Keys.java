package io.zero4j.config;

import io.zero4j.graph.compile.Fp8Mode;
import io.zero4j.offload.OffloadSettings;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.zeroplus.ZeroPlusSettings;
import java.util.List;

/** Decides whether the blocks' GEMMs run in FP8, and how their weights get there. */
final class Fp8Keys {
  static final String ENABLED = "fp8.enabled";
  private static final String CACHE = "fp8.cache_weights";

  private Fp8Keys() {}

  static List<Key> keys() {
    return List.of(
        Key.applied(ENABLED, ValueType.FLAG, "Run the blocks' linear layers in FP8. Needs bf16")
            .orElse("false")
            .only(KeyCondition.GRAPH),
        Key.applied(
                CACHE,
                ValueType.FLAG,
                "Cast weights once a step, into 1 more byte each, and not at each use. On unless weights are sharded or offloaded")
            .only(KeyCondition.on(ENABLED))
            .only(
                new KeyCondition(
                    "without an adapter",
                    values ->
                        !values.has("model.adapter")
                            && values.under("model.lora.").stream().allMatch(Setting::isNull))));
  }

  static Fp8Mode resolve(Values values, OffloadSettings offload, ZeroPlusSettings zeroPlus) {
    if (!values.flag(ENABLED)) {
      return Fp8Mode.OFF;
    }
    if (!values.flag(Precisions.BF16)) {
      values.refuse(ENABLED, "FP8 runs within bf16 training; set " + Precisions.BF16 + " to true");
    } else if (values.context().gpu() && !values.context().fp8()) {
      values.refuse(
          ENABLED,
          "this GPU has no FP8, which needs compute capability %s, as in an L4, an RTX 4090 or an H100; set it to false"
              .formatted(GpuBackend.FP8_CAPABILITY));
    } else if (LoraKeys.quantizesBase(values)) {
      values.refuse(ENABLED, "model.quantize keeps the base in 4 bits; keep one of the two");
    } else if (zeroPlus.weights().quantized() || zeroPlus.weights().frozenQuantized()) {
      values.refuse(
          ENABLED,
          "it gathers weights in FP8, which int8 would round a second time; switch off zero_quantized_weights and zero_quantized_nontrainable_weights");
    }
    boolean sharded = values.stage() == 3 && values.context().ranks() > 1;
    values.fill(CACHE, !sharded && !offload.weights().offloaded());
    values.note(
        "FP8: the blocks' linear layers multiply E4M3 values and E5M2 gradients, which changes the arithmetic"
            + (sharded && !zeroPlus.weights().equals(ZeroPlusSettings.Weights.PLAIN)
                ? "; gathers in two hops stay in bf16"
                : ""));
    return values.flag(CACHE) ? Fp8Mode.CACHED_WEIGHTS : Fp8Mode.CAST_AT_USE;
  }
}
