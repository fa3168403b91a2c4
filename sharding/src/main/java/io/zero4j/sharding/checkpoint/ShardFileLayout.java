package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.checkpoint.Manifest.Piece;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.mesh.Strips;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.store.Quantity;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.zip.CRC32C;

/** What one rank's file holds and where, which stays the same from save to save. */
final class ShardFileLayout {
  /**
   * Issues the copy of a range of a piece, from its element {@code first} on, into pinned memory.
   */
  private interface Source {
    void read(long first, Buffer to);
  }

  /** A piece whose offset is still counted from the header's end. */
  private record Item(Piece piece, Source source) {}

  private final String fileName;
  private final List<Item> items = new ArrayList<>();
  private final byte[] header;
  private long dataBytes;

  ShardFileLayout(LiveState state, Predicate<Parameter> kept) {
    Wiring wiring = state.wiring();
    fileName = "rank-" + wiring.location().world().rank() + ".safetensors";
    state.holdings().forEach(holding -> add(holding, kept));
    state
        .carried()
        .forEach(
            (name, buffer) ->
                add(
                    Piece.CARRIED,
                    name,
                    0,
                    buffer.bytes(),
                    (first, to) ->
                        wiring
                            .lanes()
                            .issue(
                                Lane.GATHER,
                                new Copy(
                                    buffer.as(DataType.UINT8).slice(first, to.elements()), to))));
    SafetensorsHeader listing = new SafetensorsHeader();
    items.forEach(
        item -> listing.add(item.piece.key(), item.piece.type(), List.of(item.piece.count())));
    header = listing.bytes(Allocator.PAGE_BYTES).array();
  }

  /** The replicas of a shard each take a part of it, so that all ranks write at every stage. */
  private void add(LiveState.Holding holding, Predicate<Parameter> kept) {
    Wiring wiring = holding.wiring();
    Segment segment = holding.segment();
    Communicator replicas = wiring.gather().replica();
    long share =
        Sizes.roundUp(
            Math.ceilDiv(segment.shardElements(), replicas.size()), Segment.ALIGNMENT_ELEMENTS);
    for (Quantity quantity :
        Manifest.quantities(segment.isFrozen(), wiring.settings().optimizer().rule().moments())) {
      for (Segment.Entry entry : segment.entries()) {
        if (!kept.test(holding.part(entry).whole())) {
          continue;
        }
        Segment.Piece held = segment.piece(entry, wiring.shardIndex());
        long start = Math.max(held.inShard(), share * replicas.rank());
        long end = Math.min(held.inShard() + held.count(), share * (replicas.rank() + 1));
        add(
            holding,
            quantity,
            entry,
            held.inParameter() + start - held.inShard(),
            start,
            end - start);
      }
    }
  }

  /**
   * Adds a range of this rank's part of a parameter, under its places in the {@link StoredOrder}.
   */
  private void add(
      LiveState.Holding holding,
      Quantity quantity,
      Segment.Entry entry,
      long inPart,
      long inShard,
      long count) {
    ParameterPart part = holding.part(entry);
    Strips.RunVisitor adder =
        (at, stored, length) ->
            add(
                Piece.nameOf(quantity),
                part.whole().name(),
                stored,
                length,
                (first, to) -> holding.shard().read(quantity, inShard + at - inPart + first, to));
    if (StoredOrder.of(entry.parameter()).isPresent()) {
      adder.visit(
          inPart,
          entry.parameter().parts().indexOf(part) * part.strips().elements() + inPart,
          count);
    } else {
      part.strips().forEachRun(inPart, count, adder);
    }
  }

  private void add(String quantity, String name, long first, long count, Source source) {
    long most = Piece.MOST_BYTES / Piece.typeOf(quantity).bytes();
    for (long at = 0; at < count; at += most) {
      long skipped = at;
      Piece piece = new Piece(quantity, name, first + at, Math.min(most, count - at), dataBytes, 0);
      items.add(new Item(piece, (within, to) -> source.read(skipped + within, to)));
      dataBytes += piece.bytes();
    }
  }

  String fileName() {
    return fileName;
  }

  long fileBytes() {
    return header.length + dataBytes;
  }

  /** Whole pages. */
  ByteBuffer header() {
    return ByteBuffer.wrap(header).asReadOnlyBuffer();
  }

  /** The bytes that follow the header. */
  long dataBytes() {
    return dataBytes;
  }

  /** Work on the part of item {@code index} that a window holds. */
  private interface Overlap {
    void run(int index, long firstElement, Buffer inWindow);
  }

  private void overlaps(long start, Buffer window, Overlap body) {
    for (int index = 0; index < items.size(); index++) {
      Piece piece = items.get(index).piece;
      long first = Math.max(start, piece.offset());
      long end = Math.min(start + window.bytes(), piece.offset() + piece.bytes());
      if (first < end) {
        body.run(
            index,
            (first - piece.offset()) / piece.type().bytes(),
            window.slice(first - start, end - first).as(piece.type()));
      }
    }
  }

  /** Issues the copies that fill {@code window} with the data from byte {@code start} on. */
  void snapshot(long start, Buffer window) {
    overlaps(start, window, (index, first, to) -> items.get(index).source.read(first, to));
  }

  /** The checksums of one save. */
  final class Checksums {
    private final List<CRC32C> sums = items.stream().map(_ -> new CRC32C()).toList();

    /** Takes in the windows, in order. */
    void update(long start, Buffer window) {
      overlaps(
          start,
          window,
          (index, _, values) -> sums.get(index).update(values.segment().asByteBuffer()));
    }

    Manifest.Part part() {
      List<Piece> pieces = new ArrayList<>();
      for (int index = 0; index < items.size(); index++) {
        Piece piece = items.get(index).piece;
        pieces.add(
            new Piece(
                piece.quantity(),
                piece.name(),
                piece.first(),
                piece.count(),
                header.length + piece.offset(),
                sums.get(index).getValue()));
      }
      CRC32C ofHeader = new CRC32C();
      ofHeader.update(header);
      return new Manifest.Part(fileName, fileBytes(), header.length, ofHeader.getValue(), pieces);
    }
  }
}
