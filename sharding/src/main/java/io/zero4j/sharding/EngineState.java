package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.checkpoint.LiveState;
import io.zero4j.sharding.checkpoint.StepCounts;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.schedule.Schedule;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Shows an engine's parts to saving and loading. */
record EngineState(
    Wiring wiring, Schedule schedule, List<Submesh> submeshes, Stepper stepper, StepControl control)
    implements LiveState {
  @Override
  public List<Holding> holdings() {
    return submeshes.stream()
        .flatMap(
            submesh ->
                submesh.memory.stream()
                    .flatMap(bucket -> bucket.weights().stream())
                    .map(each -> new Holding(submesh.wiring, each.segment(), each.shard())))
        .toList();
  }

  @Override
  public Map<String, Buffer> carried() {
    Map<String, Buffer> all = new LinkedHashMap<>();
    for (Submesh submesh : submeshes) {
      int parts = submesh.wiring.layout().parts();
      submesh
          .exchange
          .state()
          .forEach(
              (name, buffer) ->
                  all.put(parts == 1 ? name : name + " in " + parts + " parts", buffer));
    }
    return all;
  }

  @Override
  public StepCounts settle(String what) {
    stepper.requireBetweenSteps(what);
    StepCounts progress = control.progress();
    submeshes.forEach(each -> each.weights.settle());
    schedule.synchronize();
    return progress;
  }

  @Override
  public void weightsReplaced() {
    submeshes.forEach(
        each -> each.memory.forEach(bucket -> each.weights.rewritten(bucket.bucket())));
  }

  @Override
  public void resume(StepCounts progress) {
    control.resume(progress);
  }
}
