package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.mesh.Strips;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.store.Gaussian;
import io.zero4j.sharding.store.Quantity;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Reads and writes whole parameters through a small buffer, so that no rank ever holds the model.
 */
final class WeightIo {
  private static final long LARGEST_CHUNK_ELEMENTS = 1 << 20;

  private final Wiring wiring;
  private final Lanes lanes;
  private final Buffer onHost;
  private final Buffer onDevice;
  private final @Nullable WeightEncoder encoder;

  WeightIo(Wiring wiring) {
    this.wiring = wiring;
    this.lanes = wiring.lanes();
    long largestShard =
        wiring.layout().buckets().stream()
            .flatMap(bucket -> bucket.segments().stream())
            .mapToLong(Segment::shardElements)
            .max()
            .orElseThrow();
    long chunk =
        Math.min(LARGEST_CHUNK_ELEMENTS, Math.max(largestShard / 8, Segment.ALIGNMENT_ELEMENTS));
    onHost = wiring.arena().reserve(Placement.STAGING, Category.BUFFERS, DataType.FP32, chunk);
    onDevice = wiring.reserveOnWire(Category.BUFFERS, DataType.FP32, chunk);
    boolean encodes =
        wiring.layout().buckets().stream()
            .flatMap(bucket -> bucket.segments().stream())
            .flatMap(segment -> segment.entries().stream())
            .anyMatch(entry -> entry.parameter().isEncoded());
    encoder = encodes ? new WeightEncoder(lanes, wiring.arena(), onHost) : null;
  }

  /**
   * Writes this rank's piece of one quantity of a parameter, from values for the whole of its part.
   * All replicas take the first one's values, whatever each was given.
   */
  void write(
      BucketMemory.Weights weights, Segment.Entry entry, Quantity quantity, Initializer values) {
    if (wiring.location().device().kind() == Device.Kind.DRY_RUN) {
      return;
    }
    if (!(values instanceof EncodedWeights)) {
      requireNumbers(entry.parameter());
    }
    Buffer room =
        values instanceof EncodedWeights ? onDevice.as(wiring.precision().compute()) : onDevice;
    Segment.Piece piece = weights.segment().piece(entry, wiring.shardIndex());
    Communicator replicas = wiring.gather().replica();
    // The collectives of all ranks must match, so each sends as much as the longest piece can be.
    long span =
        replicas.size() > 1
            ? Math.min(entry.parameter().elements(), weights.segment().shardElements())
            : piece.count();
    for (long at = 0; at < span; at += room.elements()) {
      Buffer passing = room.slice(0, Math.min(room.elements(), span - at));
      Buffer own = passing.slice(0, Math.clamp(piece.count() - at, 0, passing.elements()));
      if (own.elements() > 0) {
        fill(
            own,
            entry.parameter().partOf(wiring.location().world().rank()),
            values,
            piece.inParameter() + at);
      }
      if (replicas.size() > 1) {
        lanes.issue(
            Lane.GATHER,
            new Collective(
                replicas,
                "writing of " + entry.parameter().name(),
                Transfer.broadcast(passing, 0)));
      }
      if (own.elements() > 0) {
        weights.shard().write(quantity, piece.inShard() + at, own);
      }
    }
  }

  private void fill(Buffer passing, ParameterPart part, Initializer values, long first) {
    if (values instanceof DeviceInitializer(Gaussian gaussian)) {
      if (first + passing.elements() > part.strips().elements()) {
        lanes.issue(Lane.GATHER, new Clear(passing));
      }
      part.strips()
          .forEachRun(
              first,
              passing.elements(),
              (inPart, inWhole, count) ->
                  lanes.issue(
                      Lane.GATHER,
                      new Gaussian.Fill(gaussian, inWhole, passing.slice(inPart - first, count))));
      return;
    }
    if (values instanceof EncodedWeights codes) {
      Objects.requireNonNull(encoder).fill(codes, first * passing.type().bytes(), passing);
      return;
    }
    float[] chunk = new float[(int) passing.elements()];
    part.shareOf(values).fill(first, chunk);
    lanes.awaitOnHost(onHost);
    onHost.write(0, chunk, 0, chunk.length);
    lanes.issue(Lane.GATHER, new Copy(onHost.slice(0, chunk.length), passing));
  }

  private static void requireNumbers(Parameter parameter) {
    if (parameter.isEncoded()) {
      throw new BadInputException(
          parameter.name()
              + " is kept in 4 bits, and can be neither read nor written: use the weights that it was made from");
    }
  }

  /** Gives every rank one quantity of a whole parameter, whose parts lie at {@code entry}. */
  void read(
      BucketMemory.Weights weights,
      Segment.Entry entry,
      Parameter whole,
      Quantity quantity,
      WeightSink sink) {
    requireNumbers(whole);
    List<ParameterPart> parts = entry.parameter().parts();
    for (long first = 0; first < whole.elements(); first += onHost.elements()) {
      float[] chunk = new float[(int) Math.min(onHost.elements(), whole.elements() - first)];
      for (int part = 0; part < parts.size(); part++) {
        if (parts.get(part).whole().equals(whole)) {
          readPart(weights, entry, part, quantity, first, chunk);
        }
      }
      sink.accept(first, chunk);
    }
  }

  /** Fills in what one part has of the whole's elements from {@code first} on. */
  private void readPart(
      BucketMemory.Weights weights,
      Segment.Entry entry,
      int part,
      Quantity quantity,
      long first,
      float[] chunk) {
    int parts = wiring.layout().parts();
    Communicator readers = parts == 1 ? wiring.gather().shard() : wiring.gather().world();
    Strips strips = entry.parameter().partOf(part).strips();
    long shardElements = weights.segment().shardElements();
    long end = strips.before(first + chunk.length);
    for (long at = strips.before(first); at < end; ) {
      long start = at;
      long inShard = (entry.offset() + start) % shardElements;
      int owner = (int) ((entry.offset() + start) / shardElements) * parts + part;
      Buffer passing = onDevice.slice(0, Math.min(end - start, shardElements - inShard));
      if (owner == readers.rank()) {
        weights.shard().read(quantity, inShard, passing);
      }
      if (readers.size() > 1) {
        lanes.issue(
            Lane.GATHER,
            new Collective(
                readers,
                "reading of " + entry.parameter().name(),
                Transfer.broadcast(passing, owner)));
      }
      lanes.issue(Lane.GATHER, new Copy(passing, onHost.slice(0, passing.elements())));
      lanes.awaitOnHost(onHost);
      strips.forEachRun(
          start,
          passing.elements(),
          (inPart, inWhole, count) ->
              onHost.read(inPart - start, chunk, (int) (inWhole - first), (int) count));
      at += passing.elements();
    }
  }
}
