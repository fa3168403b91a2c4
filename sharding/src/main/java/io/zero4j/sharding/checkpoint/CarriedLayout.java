package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.checkpoint.Manifest.Piece;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import java.nio.charset.StandardCharsets;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/**
 * Decides whether a checkpoint's carried buffers, the error feedback, mean the same in this engine.
 * They lie element for element beside the flat gradients, so that takes the same ranks, and every
 * parameter at the same offset. What a model calls its units does not matter.
 */
final class CarriedLayout {
  private CarriedLayout() {}

  /** The manifest's {@code layout}; empty if nothing is carried. */
  static String of(LiveState state) {
    return state.carried().isEmpty() ? "" : hash(state, state.carried());
  }

  /** This rank's buffers under the names that a checkpoint has for them, if it fits them. */
  static Optional<Map<String, Buffer>> match(LiveState state, Manifest manifest) {
    Wiring wiring = state.wiring();
    if (manifest.files().size() != wiring.location().world().size()) {
      return Optional.empty();
    }
    Iterator<String> storedNames =
        manifest.files().get(wiring.location().world().rank()).pieces().stream()
            .filter(piece -> piece.quantity().equals(Piece.CARRIED))
            .map(Piece::name)
            .distinct()
            .iterator();
    Map<String, Buffer> renamed = new LinkedHashMap<>();
    for (Map.Entry<String, Buffer> own : state.carried().entrySet()) {
      // An empty buffer has no piece.
      String stored =
          own.getValue().bytes() > 0 && storedNames.hasNext() ? storedNames.next() : own.getKey();
      if (!differsInBucketAlone(own.getKey(), stored, wiring)) {
        return Optional.empty();
      }
      renamed.put(stored, own.getValue());
    }
    return Optional.of(renamed).filter(_ -> hash(state, renamed).equals(manifest.layout()));
  }

  /** A buffer that belongs to one bucket is called "PURPOSE of BUCKET". */
  private static boolean differsInBucketAlone(String own, String stored, Wiring wiring) {
    return own.equals(stored)
        || wiring.layout().buckets().stream()
            .filter(bucket -> own.endsWith(" of " + bucket.name()))
            .map(bucket -> own.substring(0, own.length() - bucket.name().length()))
            .anyMatch(stored::startsWith);
  }

  /** The text that is hashed is part of format 1, so it is spelled out here and never changes. */
  private static String hash(LiveState state, Map<String, Buffer> buffers) {
    Wiring wiring = state.wiring();
    StringBuilder text = new StringBuilder();
    text.append('[').append(wiring.location().world().size());
    text.append(", ").append(wiring.location().ranksPerNode());
    text.append(", ").append(wiring.layout().shards()).append(']');
    for (LiveState.Holding holding : state.holdings()) {
      for (Segment.Entry entry : holding.segment().entries()) {
        text.append(entry.parameter().name()).append(entry.offset());
      }
    }
    buffers.forEach(
        (name, buffer) ->
            text.append(name)
                .append(buffer.type().name().toLowerCase(Locale.ROOT))
                .append(buffer.elements()));
    return Manifest.sha256(text.toString().getBytes(StandardCharsets.UTF_8));
  }
}
