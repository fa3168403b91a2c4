package io.zero4j.offload;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.schedule.Lane;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Lets the host update tiles: keeps its own copy of each step's gradient factor and coefficients.
 */
final class HostUpdates {
  private final Wiring wiring;
  private final Workers workers;
  private final Buffer gradientFactor;
  private final Buffer coefficients;
  private @Nullable UpdateInputs inputs;

  HostUpdates(Wiring wiring, OptimizerGroups groups, Workers workers) {
    this.wiring = wiring;
    this.workers = workers;
    gradientFactor = pinned(groups.gradientFactorLength());
    coefficients = pinned(groups.tableLength());
  }

  private Buffer pinned(long elements) {
    return wiring.arena().reserve(Placement.STAGING, Category.BUFFERS, DataType.FP32, elements);
  }

  /** Copies a step's inputs from the device. */
  void follow(UpdateInputs onDevice) {
    wiring.lanes().issue(Lane.COPY_OUT, new Copy(onDevice.gradientFactor(), gradientFactor));
    wiring.lanes().issue(Lane.COPY_OUT, new Copy(onDevice.coefficients(), coefficients));
    inputs = onDevice.in(gradientFactor, coefficients);
  }

  UpdateInputs inputs() {
    return Objects.requireNonNull(inputs, "no step has been decided");
  }

  /** One op that runs the updates of a tile, and leaves all of its weights written. */
  HostTask task(Update.State tile, List<Update> updates) {
    return new HostUpdate(tile, updates, gradientFactor, workers);
  }

  private record HostUpdate(
      Update.State tile, List<Update> updates, Buffer gradientFactor, Workers workers)
      implements HostTask {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(gradientFactor, tile.masters()).writes(tile.weights());
      updates.forEach(update -> update.declare(accesses));
    }

    @Override
    public void run() {
      updates.forEach(update -> update.run(workers));
      boolean skipped = gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0) == 0;
      long updated =
          updates.stream().mapToLong(update -> update.state().masters().elements()).sum();
      if (tile.isMixed() && (skipped || updated < tile.masters().elements())) {
        new Convert(tile.masters(), tile.weights(), false).run(workers);
      }
    }
  }
}
