package io.zero4j.trainer.plan.time;

import java.util.LinkedHashMap;
import java.util.Map;

/**
 * What the time model expects of a step.
 *
 * @param scalingEfficiency the step's time if communication were free, over its time
 */
public record Prediction(Network network, StepProfile step, double scalingEfficiency) {
  public boolean isBoundByCommunication() {
    return step.exposedShare() > StepProfile.MOST_EXPOSED;
  }

  /** JSON values by name. */
  public Map<String, Object> report() {
    Map<String, Object> report = new LinkedHashMap<>();
    report.put("cluster", network.cluster().name());
    report.put("step_ms", 1e3 * step.seconds());
    report.put("parts_ms", step.millisByPart());
    report.put("communication_ms", 1e3 * step.communication());
    report.put("exposed_communication_ms", 1e3 * step.seconds(StepProfile.Part.COMMUNICATION));
    report.put("exposed_communication_share", step.exposedShare());
    report.put("communication_bound", isBoundByCommunication());
    report.put("scaling_efficiency", scalingEfficiency);
    return report;
  }
}
