package io.zero4j.zeroplus;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.store.ForwardingStore;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.Store;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import io.zero4j.zeroplus.quantize.Dequantize;
import io.zero4j.zeroplus.quantize.Quantize;
import io.zero4j.zeroplus.quantize.QuantizedSlices;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Keeps frozen shards as int8 messages in another store, which takes them for shorter shards of
 * weights. A gather sends them as they are.
 *
 * <p>Writing what was read changes no bit, so a checkpoint, which holds the decoded values,
 * restores the very same messages.
 */
public final class QuantizedFrozenStore extends ForwardingStore {
  private final Wiring wiring;
  private final BlockQuantizer quantizer;

  /** One shard at a time is read and written through these two. */
  private final Buffer decodedRoom;

  private final Buffer codedRoom;

  private final Buffer scalesOnHost;

  /** Whose values {@link #decodedRoom} holds. */
  private @Nullable Coded holder;

  /**
   * Whether they are as they were written, so that a block written in parts is rounded only once.
   */
  private boolean unrounded;

  public QuantizedFrozenStore(Wiring wiring, ZeroPlusSettings settings, Store inner) {
    super(inner);
    this.wiring = wiring;
    this.quantizer = settings.quantizer(8);
    long largest =
        wiring.layout().buckets().stream()
            .filter(Bucket::isPooled)
            .flatMap(bucket -> bucket.frozen().stream())
            .mapToLong(Segment::shardElements)
            .max()
            .orElse(0);
    decodedRoom = wiring.arena().reserve(Category.BUFFERS, DataType.FP32, largest);
    codedRoom =
        wiring
            .arena()
            .reserve(Category.BUFFERS, wiring.precision().compute(), storedElements(largest));
    scalesOnHost =
        wiring
            .arena()
            .reserve(
                Placement.STAGING,
                Category.BUFFERS,
                DataType.FP32,
                Math.ceilDiv(largest, quantizer.blockElements()));
  }

  /** The length of a shard of weights that has room for a message. */
  private long storedElements(long elements) {
    return Sizes.roundUp(
        quantizer.bytes(elements) / wiring.precision().compute().bytes(),
        Segment.ALIGNMENT_ELEMENTS);
  }

  /** A shard with a home belongs to weights that stay gathered, where int8 would save nothing. */
  @Override
  public Shard frozen(Segment segment, @Nullable Buffer weightsHome) {
    if (weightsHome != null) {
      return super.frozen(segment, weightsHome);
    }
    long stored = storedElements(segment.shardElements());
    Segment shorter = new Segment(segment.entries(), stored * segment.shards(), segment.shards());
    return new Coded(
        super.frozen(shorter, null),
        decodedRoom.slice(0, segment.shardElements()),
        codedRoom.slice(0, stored));
  }

  private final class Coded implements Shard {
    private final Shard stored;
    private final Buffer decoded;
    private final Buffer coded;

    Coded(Shard stored, Buffer decoded, Buffer coded) {
      this.stored = stored;
      this.decoded = decoded;
      this.coded = coded;
    }

    /** The message, and not the weights that it stands for. */
    @Override
    public Buffer weights(Buffer room) {
      return message(stored.weights(room.slice(0, coded.elements()))).bytes();
    }

    @Override
    public boolean quantizes() {
      return true;
    }

    @Override
    public void read(Quantity quantity, long first, Buffer to) {
      if (holder != this || unrounded) {
        decode();
      }
      issue(new Copy(decoded.slice(first, to.elements()), to));
    }

    @Override
    public void write(Quantity quantity, long first, Buffer from) {
      if (holder != this) {
        decode();
      }
      unrounded = true;
      issue(new Copy(from, decoded.slice(first, from.elements())));
      issue(new Quantize(decoded, message(coded)));
      steady(message(coded).scales(0));
      stored.write(quantity, 0, coded);
    }

    /** Otherwise one scale in 24 would come back from its block's values a bit off. */
    private void steady(Buffer scales) {
      Buffer onHost = scalesOnHost.slice(0, scales.elements());
      issue(new Copy(scales, onHost));
      wiring.lanes().awaitOnHost(onHost);
      MemorySegment values = onHost.segment();
      for (long i = 0; i < onHost.elements(); i++) {
        values.setAtIndex(JAVA_FLOAT, i, quantizer.steady(values.getAtIndex(JAVA_FLOAT, i)));
      }
      issue(new Copy(onHost, scales));
    }

    private void decode() {
      holder = this;
      unrounded = false;
      stored.read(Quantity.WEIGHTS, 0, coded);
      issue(new Dequantize(message(coded), decoded));
    }

    private QuantizedSlices message(Buffer room) {
      return QuantizedSlices.in(room.as(DataType.UINT8), quantizer, 1, decoded.elements());
    }

    private void issue(Op op) {
      wiring.lanes().issue(Lane.GATHER, op);
    }
  }
}
