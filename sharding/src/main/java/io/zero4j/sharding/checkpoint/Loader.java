package io.zero4j.sharding.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.checkpoint.Checkpoint.Stored;
import io.zero4j.sharding.checkpoint.Manifest.Piece;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.Store;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Puts a checkpoint into an engine. Each rank reads the pieces that overlap its own shards: once to
 * check them, so that a refusal changes nothing, and once to load them.
 */
final class Loader {
  private static final String WHAT = "loading of a checkpoint";

  /** A relative change that is far below a step of int8, and above the last bits of fp32. */
  private static final float SAME = 1e-5f;

  /** A piece, and what to do with its values in pinned memory. */
  private record Read(Stored stored, Consumer<Buffer> place) {}

  /**
   * What goes into a shard which quantizes it.
   *
   * @param origin where the parameter's part would start in the shard
   */
  private record Quantized(Checkpoint.Located piece, Store.Shard shard, long origin) {}

  private final LiveState state;
  private final Wiring wiring;
  private final Predicate<Parameter> kept;
  private final Path folder;
  private final boolean weightsOnly;
  private final List<Read> reads = new ArrayList<>();
  private final List<Quantized> quantized = new ArrayList<>();
  private @Nullable Checkpoint checkpoint;

  Loader(LiveState state, Predicate<Parameter> kept, Path folder, boolean weightsOnly) {
    this.kept = kept;
    this.state = state;
    this.wiring = state.wiring();
    this.folder = folder;
    this.weightsOnly = weightsOnly;
  }

  static List<Parameter> parametersOf(LiveState state, Predicate<Parameter> kept) {
    return state.holdings().stream()
        .flatMap(holding -> holding.segment().entries().stream())
        .flatMap(entry -> entry.parameter().parts().stream())
        .map(ParameterPart::whole)
        .distinct()
        .filter(kept)
        .toList();
  }

  /** All ranks call this together on a settled engine, and all return or all throw. */
  Checkpoint load(Consumer<Checkpoint> inspection) {
    RankConsensus.agree(
        wiring.location(),
        WHAT,
        () -> {
          checkpoint = Checkpoint.open(folder);
          checkpoint.requireModel(parametersOf(state, kept));
          inspection.accept(checkpoint);
          plan(checkpoint);
          return "step "
              + checkpoint.steps()
              + " with the checksum "
              + checkpoint.manifest().files().hashCode();
        });
    Checkpoint opened = Objects.requireNonNull(checkpoint);
    long largest = reads.stream().mapToLong(read -> read.stored.piece().bytes()).max().orElse(0);
    try (StagingBuffer window = StagingBuffer.open(wiring, largest)) {
      RankConsensus.run(wiring.location(), WHAT, () -> verify(opened, window.bytes()));
      place(opened, window.bytes());
      if (!weightsOnly && state.holdings().stream().anyMatch(each -> each.shard().quantizes())) {
        warnIfRounded(opened, window.bytes());
      }
    }
    state.weightsReplaced();
    if (!weightsOnly) {
      state.resume(opened.manifest().progress());
    }
    return opened;
  }

  private void plan(Checkpoint from) {
    int moments = weightsOnly ? 0 : requireOptimizer(from);
    for (LiveState.Holding holding : state.holdings()) {
      for (Quantity quantity : Manifest.quantities(holding.segment().isFrozen(), moments)) {
        holding.segment().entries().stream()
            .filter(entry -> kept.test(holding.part(entry).whole()))
            .forEach(entry -> plan(from, holding, quantity, entry));
      }
    }
    if (!weightsOnly) {
      int rank = wiring.location().world().rank();
      CarriedLayout.match(state, from.manifest())
          .ifPresent(carried -> planCarried(from.manifest().files().get(rank), carried));
    }
  }

  private int requireOptimizer(Checkpoint from) {
    String cure =
        "keep that as it was, or start afresh from the weights alone (zero4j export, the engine's loadWeights, or a wrapper's consolidate)";
    Manifest.Rule ours = Manifest.Rule.of(wiring.settings().optimizer());
    if (!ours.equals(from.manifest().optimizer())) {
      throw new BadInputException(
          "the checkpoint %s holds the state of %s, but the optimizer is %s: %s"
              .formatted(from, from.manifest().optimizer(), ours, cure));
    }
    Set<Manifest.Tensor> saved = Set.copyOf(from.manifest().parameters());
    for (Parameter parameter : parametersOf(state, kept)) {
      if (ours.moments() > 0
          && !parameter.isFrozen()
          && !saved.contains(Manifest.Tensor.of(parameter))) {
        throw new BadInputException(
            "the checkpoint %s has no optimizer state for %s, which was frozen: %s"
                .formatted(from, parameter.name(), cure));
      }
    }
    return ours.moments();
  }

  private void plan(
      Checkpoint from, LiveState.Holding holding, Quantity quantity, Segment.Entry entry) {
    Segment.Piece held = holding.segment().piece(entry, holding.wiring().shardIndex());
    long origin = held.inShard() - held.inParameter();
    Store.Shard shard = holding.shard();
    for (Checkpoint.Located piece :
        from.locate(quantity, holding.part(entry), held.inParameter(), held.count())) {
      reads.add(
          new Read(
              piece.stored(),
              values ->
                  piece
                      .runs()
                      .forEach(
                          run ->
                              shard.write(
                                  quantity,
                                  origin + run.inWanted(),
                                  values.slice(run.inPiece(), run.count())))));
      if (shard.quantizes()) {
        quantized.add(new Quantized(piece, shard, origin));
      }
    }
  }

  private void planCarried(Manifest.Part own, Map<String, Buffer> carried) {
    for (Piece piece : own.pieces()) {
      Buffer buffer = carried.get(piece.name());
      if (piece.quantity().equals(Piece.CARRIED)) {
        if (buffer == null || piece.first() < 0 || piece.first() > buffer.bytes() - piece.count()) {
          throw new DamagedCheckpointException(
              "the checkpoint %s is damaged: %s gives an impossible range for %s"
                  .formatted(folder, Manifest.NAME, piece.key()));
        }
        Buffer range = buffer.as(DataType.UINT8).slice(piece.first(), piece.count());
        reads.add(
            new Read(
                new Stored(own, piece),
                values -> wiring.lanes().issue(Lane.GATHER, new Copy(values, range))));
      }
    }
  }

  private void verify(Checkpoint from, Buffer window) {
    List<Manifest.Part> files = from.manifest().files();
    Communicator world = wiring.location().world();
    for (int index = world.rank(); index < files.size(); index += world.size()) {
      from.checkHeader(files.get(index));
    }
    for (Read read : reads) {
      Piece piece = read.stored.piece();
      from.read(read.stored, window.segment());
      if (!FiniteWeights.isSound(piece, window.segment().asSlice(0, piece.bytes()))) {
        throw new DamagedCheckpointException(
            "the checkpoint %s is of a run that had diverged: %s holds weights that are not finite. Use an earlier checkpoint"
                .formatted(folder, piece.name()));
      }
    }
  }

  private void place(Checkpoint from, Buffer window) {
    if (!weightsOnly) {
      state.carried().values().stream()
          .filter(buffer -> buffer.bytes() > 0)
          .forEach(buffer -> wiring.lanes().issue(Lane.GATHER, new Clear(buffer)));
      if (!from.manifest().layout().isEmpty()
          && CarriedLayout.match(state, from.manifest()).isEmpty()
          && wiring.location().world().rank() == 0) {
        LoggerFactory.getLogger(Loader.class)
            .warn(
                "The error feedback in {} belongs to other ranks or buckets, or to other settings of ZeRO++ or gradient_compression, so it starts from zero",
                from);
      }
    }
    for (Read read : reads) {
      read.place.accept(readAgain(from, read.stored, window));
      wiring.lanes().awaitOnHost(window);
    }
  }

  /** The values of a piece that has been verified. */
  private static Buffer readAgain(Checkpoint from, Stored stored, Buffer window) {
    try {
      from.read(stored, window.segment());
    } catch (DamagedCheckpointException e) {
      throw new RunFailedException(
          "a checkpoint changed while it was being loaded: " + e.getMessage(), e);
    }
    return window.slice(0, stored.piece().bytes()).as(stored.piece().type());
  }

  private void warnIfRounded(Checkpoint from, Buffer window) {
    List<String> exact =
        RankConsensus.share(
            wiring.location(),
            WHAT,
            () -> "" + quantized.stream().allMatch(range -> isKept(from, range, window)));
    if (exact.contains("false") && wiring.location().world().rank() == 0) {
      LoggerFactory.getLogger(Loader.class)
          .warn(
              "The frozen weights in {} were not saved in this run's int8 blocks, so they have been rounded anew. To keep them as they are, resume without zero_quantized_nontrainable_weights",
              from);
    }
  }

  private boolean isKept(Checkpoint from, Quantized range, Buffer window) {
    Buffer values = readAgain(from, range.piece.stored(), window);
    float[] saved = values.segment().toArray(JAVA_FLOAT);
    for (Checkpoint.PieceRun run : range.piece.runs()) {
      range.shard.read(
          Quantity.WEIGHTS,
          range.origin + run.inWanted(),
          values.slice(run.inPiece(), run.count()));
    }
    wiring.lanes().awaitOnHost(window);
    float[] held = values.segment().toArray(JAVA_FLOAT);
    return IntStream.range(0, saved.length)
        .noneMatch(i -> Math.abs(held[i] - saved[i]) > SAME * Math.abs(saved[i]));
  }
}
