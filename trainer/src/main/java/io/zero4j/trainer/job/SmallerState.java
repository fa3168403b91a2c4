package io.zero4j.trainer.job;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.settings.StateTypes;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The settings that shrink a job's optimizer state. All of them change its arithmetic. */
public final class SmallerState {
  /** How an offer of such settings says so. */
  public static final String CAVEAT = "changes the arithmetic";

  private static final String TYPE = "optimizer.type";
  private static final String BF16 = "bf16.enabled";
  private static final String MASTERS = "bf16.bf16_master_weights_and_grads";
  private static final String MOMENTS = "bf16.bf16_optimizer_states";

  private SmallerState() {}

  /** Those that a job does not use yet, the milder first. They also work together. */
  public static List<Map<String, Object>> choices(TrainingJob job) {
    StateTypes state = job.resolved().sharding().precision().state();
    Optimizer optimizer = job.resolved().sharding().optimizer();
    List<Map<String, Object>> choices = new ArrayList<>();
    if (optimizer.rule() instanceof Adam adam
        && adam.decoupled()
        && optimizer.muon().isEmpty()
        && state.moments() != DataType.UINT8) {
      choices.add(Map.of(TYPE, "AdamW8bit"));
    }
    if (job.type() != DataType.FP16
        && (state.masters() == DataType.FP32 || state.moments() == DataType.FP32)) {
      choices.add(
          job.type() == DataType.BF16
              ? Map.of(MASTERS, true, MOMENTS, true)
              : Map.of(BF16, true, MASTERS, true, MOMENTS, true));
    }
    return choices;
  }

  /** Whether settings give other results than the job's own, by more than the order of sums. */
  static boolean changeArithmetic(Map<String, Object> settings) {
    return settings.containsKey(TYPE)
        || settings.containsKey(BF16)
        || settings.containsKey(MASTERS);
  }
}
