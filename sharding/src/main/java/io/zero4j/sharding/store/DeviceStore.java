package io.zero4j.sharding.store;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Convert;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.seam.Wiring;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The plain store: everything is on the device, and one fused op updates each range of a shard. */
public final class DeviceStore implements Store {
  private final Wiring wiring;

  public DeviceStore(Wiring wiring) {
    this.wiring = wiring;
  }

  @Override
  public Shard frozen(Segment segment, @Nullable Buffer weightsHome) {
    return new Frozen(weights(segment, weightsHome));
  }

  @Override
  public TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome) {
    long elements = segment.shardElements();
    Buffer weights = weights(segment, weightsHome);
    Buffer gradients =
        gradientsHome != null
            ? gradientsHome
            : wiring.reserveOnWire(Category.GRADIENTS, wiring.precision().accumulation(), elements);
    Supplier<Buffer> state =
        () -> wiring.arena().reserve(Category.OPTIMIZER, DataType.FP32, elements);
    Buffer masters = weights.type() == DataType.FP32 ? weights : state.get();
    List<Buffer> moments =
        IntStream.range(0, wiring.settings().optimizer().rule().moments())
            .mapToObj(_ -> state.get())
            .toList();
    return new Trained(
        wiring.lanes(),
        segment.ranges(wiring.shardIndex()),
        new Update.State(gradients, masters, moments, weights));
  }

  private Buffer weights(Segment segment, @Nullable Buffer home) {
    return home != null
        ? home
        : wiring.reserveOnWire(
            Category.PARAMETERS, wiring.precision().compute(), segment.shardElements());
  }

  private record Frozen(Buffer weights) implements Shard {
    @Override
    public Buffer exact() {
      return weights;
    }

    @Override
    public void publish() {}
  }

  private record Trained(Lanes lanes, List<Segment.Range> ranges, Update.State state)
      implements TrainedShard {
    @Override
    public Buffer weights() {
      return state.weights();
    }

    @Override
    public Buffer exact() {
      return state.masters();
    }

    @Override
    public Buffer gradients() {
      return state.gradients();
    }

    @Override
    public void publish() {
      if (state.isMixed()) {
        lanes.issue(Lane.GATHER, new Convert(state.masters(), state.weights(), false));
      }
    }

    @Override
    public void update(UpdateInputs inputs) {
      for (Segment.Range range : ranges) {
        lanes.issue(
            Lane.GATHER, inputs.update(range.group(), state.slice(range.first(), range.count())));
      }
    }
  }
}
