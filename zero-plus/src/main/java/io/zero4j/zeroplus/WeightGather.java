package io.zero4j.zeroplus;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.component.ShardGroups;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Gather;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import io.zero4j.zeroplus.quantize.Dequantize;
import io.zero4j.zeroplus.quantize.Quantize;
import io.zero4j.zeroplus.quantize.QuantizedSlices;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Gathers weights as they are or as int8 (qwZ), in one hop or in two.
 *
 * <p>The first of two hops runs among the ranks that have one place in each node, and leaves each
 * of them a <em>column</em> of shards. The second spreads the columns within the node. A
 * hierarchical gather drops the column afterwards. With hpZ it is kept as the secondary shard, and
 * later gathers of the same weights skip the first hop. A column holds what travelled, so under qwZ
 * every gather decodes the very same codes.
 */
final class WeightGather implements Gather {
  /** A secondary shard, and the version of the weights that it holds. */
  private static final class Secondary {
    final Buffer column;
    long version = -1;

    Secondary(Buffer column) {
      this.column = column;
    }
  }

  /**
   * One segment on its way.
   *
   * @param codes where all its shards arrive, if they travel as int8
   */
  private record Load(Bucket bucket, Weights weights, @Nullable QuantizedSlices codes) {
    Buffer landing() {
      return codes == null ? weights.whole().as(DataType.UINT8) : codes.bytes();
    }
  }

  private final Wiring wiring;
  private final ZeroPlusSettings settings;
  private final BlockQuantizer quantizer;
  private final int shards;
  private final ShardGroups.@Nullable Grid secondaryGrid;
  private final ShardGroups.@Nullable Grid nodeGrid;
  private final Map<Segment, Secondary> secondaries = new HashMap<>();

  /** For one bucket's codes and columns. One of each is enough, since gathers take turns. */
  private final Buffer codesRoom;

  private final Buffer columnRoom;

  WeightGather(Wiring wiring, ZeroPlusSettings settings) {
    this.wiring = wiring;
    this.settings = settings;
    this.quantizer = settings.quantizer(8);
    this.shards = wiring.layout().shards();
    secondaryGrid =
        grid(
            wiring.layout().largestPooledElements() > 0
                ? settings.weights().secondaryGroup() / wiring.layout().parts()
                : 1);
    nodeGrid =
        grid(
            settings.weights().hierarchical()
                ? wiring.layout().shardsInNode(wiring.location())
                : 1);
    long codesBytes = 0;
    long columnBytes = 0;
    for (Bucket bucket : wiring.layout().buckets()) {
      long coded = 0;
      long columns = 0;
      for (Segment segment : bucket.segments()) {
        long each = pieceBytes(bucket, segment);
        coded += travelsAsCodes(bucket, segment) ? shards * each : 0;
        if (secondaryGrid != null && bucket.isPooled()) {
          secondaries.put(
              segment,
              new Secondary(reserve(Category.PARAMETERS, secondaryGrid.across().size() * each)));
        } else if (nodeGrid != null) {
          columns += nodeGrid.across().size() * each;
        }
      }
      codesBytes = Math.max(codesBytes, coded);
      columnBytes = Math.max(columnBytes, columns);
    }
    codesRoom = reserve(Category.BUFFERS, codesBytes);
    columnRoom = reserve(Category.BUFFERS, columnBytes);
  }

  private ShardGroups.@Nullable Grid grid(int runSize) {
    return runSize > 1 && runSize < shards ? wiring.gather().grid(runSize) : null;
  }

  private Buffer reserve(Category category, long bytes) {
    return wiring.reserveOnWire(category, DataType.UINT8, bytes);
  }

  @Override
  public boolean gathersExactly(Bucket bucket, Segment segment) {
    return !travelsAsCodes(bucket, segment);
  }

  /** Frozen weights that stay gathered travel only when written, so they travel exactly. */
  private boolean travelsAsCodes(Bucket bucket, Segment segment) {
    return settings.storesCodes(bucket, segment)
        || (settings.weights().quantized() && (bucket.isPooled() || !segment.isFrozen()));
  }

  private long pieceBytes(Bucket bucket, Segment segment) {
    return travelsAsCodes(bucket, segment)
        ? quantizer.bytes(segment.shardElements())
        : segment.shardElements() * wiring.precision().compute().bytes();
  }

  @Override
  public void gather(Bucket bucket, List<Weights> weights, long version) {
    List<Load> loads = loads(bucket, weights);
    if (secondaryGrid != null && bucket.isPooled()) {
      // Frozen weights were brought when they were written.
      refresh(
          secondaryGrid,
          bucket,
          loads.stream()
              .filter(
                  load -> !load.weights.segment().isFrozen() && secondary(load).version != version)
              .toList());
      loads.forEach(load -> secondary(load).version = version);
      spread(secondaryGrid, bucket, loads, secondaryColumns(loads));
    } else if (nodeGrid != null) {
      List<Buffer> columns =
          cut(
              columnRoom,
              loads.stream()
                  .map(load -> load.landing().bytes() / nodeGrid.within().size())
                  .toList());
      collect(nodeGrid.across(), "gather across nodes of " + bucket.name(), loads, columns);
      spread(nodeGrid, bucket, loads, columns);
    } else {
      collect(
          wiring.gather().shard(),
          "gather of " + bucket.name(),
          loads,
          loads.stream().map(Load::landing).toList());
    }
    for (Load load : loads) {
      if (load.codes != null) {
        wiring.lanes().issue(Lane.GATHER, new Dequantize(load.codes, load.weights.whole()));
      }
    }
  }

  /** Renews a frozen secondary shard now, since a replayed step would not. */
  @Override
  public void frozenWritten(Bucket bucket, Weights frozen) {
    if (secondaryGrid != null) {
      refresh(secondaryGrid, bucket, loads(bucket, List.of(frozen)));
    }
  }

  @Override
  public List<String> notes() {
    List<String> notes = new ArrayList<>();
    ZeroPlusSettings.Weights asked = settings.weights();
    List<Bucket> buckets = wiring.layout().buckets();
    if (asked.quantized()) {
      notes.add("Weights are gathered as int8, in blocks of " + settings.blockElements());
    }
    if (asked.frozenQuantized()) {
      notes.add(
          share(
              "Frozen weights are kept as int8",
              buckets.stream().filter(bucket -> bucket.frozen().isPresent()).toList()));
    }
    if (asked.secondaryGroup() > 1) {
      notes.add(
          share("Groups of " + asked.secondaryGroup() + " ranks keep secondary shards", buckets));
    }
    if (asked.hierarchical()) {
      notes.add(describeHierarchy());
    }
    return notes;
  }

  @Override
  public List<String> warnings() {
    List<String> warnings = new ArrayList<>();
    ZeroPlusSettings.Weights asked = settings.weights();
    List<Bucket> buckets = wiring.layout().buckets();
    List<Bucket> frozen = buckets.stream().filter(bucket -> bucket.frozen().isPresent()).toList();
    String cure =
        "gathered; lower stage3_max_reuse_distance and stage3_param_persistence_threshold";
    if (asked.frozenQuantized() && frozen.stream().noneMatch(Bucket::isPooled)) {
      warnings.add(
          "zero_quantized_nontrainable_weights has nothing to do: "
              + (frozen.isEmpty() ? "no parameter is frozen" : "all frozen weights stay " + cure));
    }
    if (asked.secondaryGroup() > 1 && buckets.stream().noneMatch(Bucket::isPooled)) {
      warnings.add("zero_hpz_partition_size has nothing to do: all weights stay " + cure);
    }
    if (asked.hierarchical() && nodeGrid == null) {
      warnings.add(
          "mics_hierarchical_params_gather has nothing to do: a shard group lies in one node, or has one rank in each");
    }
    return warnings;
  }

  /** Says for how many buckets something is done that only pooled ones need. */
  private static String share(String what, List<Bucket> candidates) {
    long pooled = candidates.stream().filter(Bucket::isPooled).count();
    return what
        + " for "
        + pooled
        + " of "
        + candidates.size()
        + " buckets"
        + (pooled == candidates.size()
            ? ""
            : "; the others stay gathered, as stage3_max_reuse_distance and stage3_param_persistence_threshold or a second use allow");
  }

  private String describeHierarchy() {
    return nodeGrid == null
        ? "Gathers take one hop: the "
            + shards
            + " ranks of a shard group lie in one node, or one in each"
        : "Gathers go across "
            + nodeGrid.across().size()
            + " nodes, then among the "
            + nodeGrid.within().size()
            + " ranks of each";
  }

  private List<Load> loads(Bucket bucket, List<Weights> weights) {
    List<Load> loads = new ArrayList<>();
    long used = 0;
    for (Weights each : weights) {
      QuantizedSlices codes = null;
      if (travelsAsCodes(bucket, each.segment())) {
        codes =
            QuantizedSlices.in(
                codesRoom.slice(used, codesRoom.bytes() - used),
                quantizer,
                shards,
                each.segment().shardElements());
        used += codes.bytes().bytes();
      }
      loads.add(new Load(bucket, each, codes));
    }
    return loads;
  }

  private static List<Buffer> cut(Buffer room, List<Long> sizes) {
    List<Buffer> parts = new ArrayList<>();
    long used = 0;
    for (long size : sizes) {
      parts.add(room.slice(used, size));
      used += size;
    }
    return parts;
  }

  private Secondary secondary(Load load) {
    return Objects.requireNonNull(secondaries.get(load.weights.segment()));
  }

  private List<Buffer> secondaryColumns(List<Load> loads) {
    return loads.stream().map(load -> secondary(load).column).toList();
  }

  private void refresh(ShardGroups.Grid grid, Bucket bucket, List<Load> stale) {
    if (!stale.isEmpty()) {
      collect(
          grid.across(),
          "gather of the secondary shard of " + bucket.name(),
          stale,
          secondaryColumns(stale));
    }
  }

  /** Gathers each load's primary shards from a group into its target. */
  private void collect(Communicator group, String name, List<Load> loads, List<Buffer> targets) {
    List<Transfer> transfers = new ArrayList<>();
    for (int i = 0; i < loads.size(); i++) {
      Load load = loads.get(i);
      Segment segment = load.weights.segment();
      Buffer piece = load.weights.shard().get();
      if (load.codes != null && !settings.storesCodes(load.bucket, segment)) {
        QuantizedSlices inPlace =
            new QuantizedSlices(quantizer, group.size(), segment.shardElements(), targets.get(i))
                .get(group.rank());
        wiring.lanes().issue(Lane.GATHER, new Quantize(piece, inPlace));
        piece = inPlace.bytes();
      }
      transfers.add(Transfer.allGather(piece.as(DataType.UINT8), targets.get(i)));
    }
    wiring.lanes().issue(Lane.GATHER, new Collective(group, name, transfers));
  }

  /** Gathers each row of the columns straight into its place, so that nothing needs reordering. */
  private void spread(
      ShardGroups.Grid grid, Bucket bucket, List<Load> loads, List<Buffer> columns) {
    List<Transfer> transfers = new ArrayList<>();
    for (int i = 0; i < loads.size(); i++) {
      Buffer landing = loads.get(i).landing();
      long pieceBytes = landing.bytes() / shards;
      long rowBytes = pieceBytes * grid.within().size();
      for (int row = 0; row < grid.across().size(); row++) {
        transfers.add(
            Transfer.allGather(
                columns.get(i).slice(row * pieceBytes, pieceBytes),
                landing.slice(row * rowBytes, rowBytes)));
      }
    }
    wiring
        .lanes()
        .issue(Lane.GATHER, new Collective(grid.within(), "gather of " + bucket.name(), transfers));
  }
}
