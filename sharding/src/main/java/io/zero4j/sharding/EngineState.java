package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.checkpoint.LiveState;
import io.zero4j.sharding.checkpoint.Progress;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.seam.Wiring;
import java.util.List;
import java.util.Map;

/** Shows an engine's parts to saving and loading. */
record EngineState(
    Wiring wiring,
    Schedule schedule,
    List<BucketMemory> memory,
    Exchange exchange,
    Stepper stepper,
    StepControl control,
    WeightFlow weights)
    implements LiveState {
  @Override
  public List<Holding> holdings() {
    return memory.stream()
        .flatMap(bucket -> bucket.weights().stream())
        .map(each -> new Holding(each.segment(), each.shard()))
        .toList();
  }

  @Override
  public Map<String, Buffer> carried() {
    return exchange.state();
  }

  @Override
  public Progress settle(String what) {
    stepper.requireBetweenSteps(what);
    Progress progress = control.progress();
    weights.settle();
    schedule.synchronize();
    return progress;
  }

  @Override
  public void weightsReplaced() {
    memory.forEach(bucket -> weights.rewritten(bucket.bucket()));
  }

  @Override
  public void resume(Progress progress) {
    control.resume(progress);
  }
}
