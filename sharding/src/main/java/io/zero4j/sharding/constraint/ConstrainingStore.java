package io.zero4j.sharding.constraint;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.optim.WeightConstraint;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.store.ForwardingStore;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.Store;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Applies constraints to the masters after each update. Every rank does so to its own piece of a
 * parameter, and only the norms of its slices are summed over the ranks.
 */
public final class ConstrainingStore extends ForwardingStore {
  private final Wiring wiring;
  private final Buffer masters;
  private final Buffer squares;

  private ConstrainingStore(Store inner, Wiring wiring) {
    super(inner);
    this.wiring = wiring;
    long longestPiece = 0;
    long mostSlices = 0;
    for (Segment segment :
        wiring.layout().buckets().stream().flatMap(each -> each.trainable().stream()).toList()) {
      for (Segment.Entry entry : segment.entries()) {
        Parameter parameter = entry.parameter();
        for (WeightConstraint constraint : constraints(parameter)) {
          longestPiece =
              Math.max(longestPiece, Math.min(parameter.elements(), segment.shardElements()));
          if (constraint instanceof WeightConstraint.Norm norm) {
            mostSlices =
                Math.max(mostSlices, new TensorSlices(parameter.shape(), norm.summed()).count());
          }
        }
      }
    }
    masters = wiring.arena().reserve(Category.BUFFERS, DataType.FP32, longestPiece);
    squares = wiring.reserveOnWire(Category.BUFFERS, DataType.FP32, mostSlices);
  }

  /** The store itself, if no parameter has a constraint. */
  public static Store around(Store store, Wiring wiring) {
    return wiring.layout().parameters().stream().allMatch(each -> constraints(each).isEmpty())
        ? store
        : new ConstrainingStore(store, wiring);
  }

  private static List<WeightConstraint> constraints(Parameter parameter) {
    return parameter.group().map(ParameterGroup::constraints).orElse(List.of());
  }

  @Override
  public TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome) {
    TrainedShard shard = super.trainable(segment, weightsHome, gradientsHome);
    return segment.entries().stream().allMatch(entry -> constraints(entry.parameter()).isEmpty())
        ? shard
        : new ConstrainedShard(segment, shard);
  }

  private void issue(Op op) {
    wiring.lanes().issue(Lane.GATHER, op);
  }

  private final class ConstrainedShard implements TrainedShard {
    private final Segment segment;
    private final TrainedShard shard;

    ConstrainedShard(Segment segment, TrainedShard shard) {
      this.segment = segment;
      this.shard = shard;
    }

    @Override
    public void update(UpdateInputs inputs) {
      shard.update(inputs);
      segment.entries().stream()
          .filter(entry -> !constraints(entry.parameter()).isEmpty())
          .forEach(entry -> constrain(entry, inputs.stepFactor()));
    }

    private void constrain(Segment.Entry entry, Buffer gradientFactor) {
      Parameter parameter = entry.parameter();
      Segment.Piece piece = segment.piece(entry, wiring.shardIndex());
      Buffer values = masters.slice(0, piece.count());
      if (piece.count() > 0) {
        shard.read(Quantity.WEIGHTS, piece.inShard(), values);
      }
      for (WeightConstraint constraint : constraints(parameter)) {
        if (constraint instanceof WeightConstraint.Norm norm) {
          TensorSlices slices = new TensorSlices(parameter.shape(), norm.summed());
          Buffer sums = squares.slice(0, slices.count());
          issue(new ConstraintOps.SliceSquares(slices, piece.inParameter(), values, sums));
          Communicator owners = wiring.gather().shard();
          if (owners.size() > 1) {
            issue(new Collective(owners, "norms of " + parameter.name(), Transfer.allReduce(sums)));
          }
          issue(
              new ConstraintOps.BoundNorms(
                  gradientFactor, norm, slices, sums, piece.inParameter(), values));
        } else {
          issue(new ConstraintOps.ClearNegatives(gradientFactor, values));
        }
      }
      if (piece.count() > 0) {
        shard.write(Quantity.WEIGHTS, piece.inShard(), values);
      }
    }

    @Override
    public Buffer weights(Buffer room) {
      return shard.weights(room);
    }

    @Override
    public void read(Quantity quantity, long first, Buffer to) {
      shard.read(quantity, first, to);
    }

    @Override
    public void write(Quantity quantity, long first, Buffer from) {
      shard.write(quantity, first, from);
    }

    @Override
    public void withGradients(boolean load, Consumer<Buffer> ops) {
      shard.withGradients(load, ops);
    }

    @Override
    public void withMomentum(long first, long count, ObjLongConsumer<Buffer> ops) {
      shard.withMomentum(first, count, ops);
    }
  }
}
