package io.zero4j.sharding.layout;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.layout.Bucket.Residence;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.ShardingSettings;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;

/**
 * A model's buckets. It depends on the units, the settings and the number of ranks alone, so it is
 * the same on every rank.
 *
 * @param shards into how many shards each segment is cut
 * @param parts that its parameters are {@linkplain Parameter#dividedInto divided} into; the ranks
 *     which hold the same lie this far apart
 * @param model all units, with the parameters of the other layouts too
 */
public record Layout(List<Bucket> buckets, int shards, int parts, List<Unit> model) {
  /** Past this size a collective runs at full bandwidth, so merging more only costs memory. */
  private static final long LARGEST_MERGE_ELEMENTS = 1 << 24;

  /** Merging leaves about this many buckets, so that backward has reductions to overlap. */
  private static final int FEWEST_BUCKETS = 8;

  /**
   * What the exchange, the store and the schedule ask of a layout.
   *
   * @param ranks how many consecutive ranks share one copy of the state; it divides the world
   * @param movesWeights whether the store keeps weights off the device, so that even a lone rank
   *     holds few at once
   * @param frozenGrain a power of two that the length of a frozen shard is a multiple of
   */
  public record Cut(int ranks, boolean movesWeights, int frozenGrain) {
    /** Over all {@code ranks}, on the device. */
    public static Cut plain(int ranks) {
      return new Cut(ranks, false, 1);
    }
  }

  /**
   * Lays out units, given in the order of forward: a layout for each number of parts among their
   * parameters, the largest layout first.
   *
   * @throws BadInputException if a name or a parameter is there twice, or nothing is trainable
   */
  public static List<Layout> of(List<Unit> units, ShardingSettings settings, Cut cut) {
    check(units);
    return units.stream()
        .flatMap(unit -> unit.parameters().stream())
        .map(parameter -> parameter.parts().size())
        .distinct()
        .map(parts -> of(units, parts, settings, cut))
        .sorted(
            Comparator.comparingLong(
                layout -> -layout.buckets.stream().mapToLong(Bucket::elements).sum()))
        .toList();
  }

  private static Layout of(List<Unit> model, int parts, ShardingSettings settings, Cut cut) {
    List<Unit> units = model.stream().flatMap(unit -> unit.inParts(parts).stream()).toList();
    int shards = settings.stage() == 0 ? 1 : cut.ranks / parts;
    boolean shardsWeights = settings.stage() == 3 && (shards > 1 || cut.movesWeights);
    List<Bucket> buckets =
        merge(
            units,
            settings.buckets(),
            shardsWeights,
            parameters ->
                Segment.of(
                    parameters, shards, parameters.getFirst().isFrozen() ? cut.frozenGrain : 1));
    keepSoonReused(buckets, settings.buckets());
    return new Layout(List.copyOf(buckets), shards, parts, model);
  }

  /** The length of the runs into which every shard group can be cut so that none leaves a node. */
  public int shardsInNode(RankLocation location) {
    return BigInteger.valueOf(shards)
        .gcd(BigInteger.valueOf(Math.ceilDiv(location.ranksPerNode(), parts)))
        .intValueExact();
  }

  /** The size of the largest bucket that takes turns in a slot; 0 if none does. */
  public long largestPooledElements() {
    return largestPooled(buckets);
  }

  /** The size of all buckets that stay gathered only because they are soon used again. */
  public long keptElements() {
    return buckets.stream()
        .filter(bucket -> bucket.residence() == Residence.KEPT)
        .mapToLong(Bucket::elements)
        .sum();
  }

  public List<Parameter> parameters() {
    return buckets.stream()
        .flatMap(bucket -> bucket.units().stream())
        .flatMap(unit -> unit.parameters().stream())
        .toList();
  }

  /** The distinct groups of trainable parameters, in the order of their first use. */
  public List<ParameterGroup> groups() {
    return parameters().stream()
        .flatMap(parameter -> parameter.group().stream())
        .distinct()
        .toList();
  }

  private static long largestPooled(List<Bucket> buckets) {
    return buckets.stream().filter(Bucket::isPooled).mapToLong(Bucket::elements).max().orElse(0);
  }

  private static void check(List<Unit> units) {
    Set<String> unitNames = new HashSet<>();
    Map<String, Unit> owners = new HashMap<>();
    for (Unit unit : units) {
      if (!unitNames.add(unit.name())) {
        throw new BadInputException(
            "two units are named " + unit.name() + ": give each a name of its own");
      }
      for (Parameter parameter : unit.parameters()) {
        Unit other = owners.put(parameter.name(), unit);
        if (other != null) {
          throw new BadInputException(
              "parameter "
                  + parameter.name()
                  + " is in unit "
                  + other
                  + " and again in unit "
                  + unit
                  + ": give each parameter a name of its own; to tie weights, keep them in one unit and declare withBackwardUses(2)");
        }
      }
    }
    if (units.stream().flatMap(unit -> unit.parameters().stream()).allMatch(Parameter::isFrozen)) {
      throw new BadInputException(
          "the model has no trainable parameter: leave at least one unfrozen");
    }
  }

  private static long elements(Unit unit) {
    return unit.parameters().stream().mapToLong(Parameter::paddedElements).sum();
  }

  private static List<Bucket> merge(
      List<Unit> units,
      BucketPolicy policy,
      boolean shardsWeights,
      Function<List<Parameter>, Segment> layOut) {
    long total = units.stream().mapToLong(Layout::elements).sum();
    long limit =
        Math.min(policy.mergeLimit(), Math.min(LARGEST_MERGE_ELEMENTS, total / FEWEST_BUCKETS));
    long persistentLeft = policy.modelPersistenceThreshold();
    List<Bucket> buckets = new ArrayList<>();
    List<Unit> run = new ArrayList<>();
    long runElements = 0;
    Residence runResidence = Residence.PERSISTENT;
    for (Unit unit : units) {
      long size = elements(unit);
      Residence residence = unit.backwardUses() > 1 ? Residence.KEPT : Residence.POOLED;
      if (!shardsWeights || unit.isIrregular()) {
        residence = Residence.PERSISTENT;
      } else if (size <= persistentLeft
          && unit.parameters().stream()
              .allMatch(each -> each.elements() <= policy.persistenceThreshold())) {
        residence = Residence.PERSISTENT;
        persistentLeft -= size;
      }
      if (!run.isEmpty()
          && (residence != runResidence
              || runElements + size > limit
              || Bucket.spansBackward(unit)
              || Bucket.spansBackward(run.getLast()))) {
        buckets.add(bucket(buckets.size(), run, layOut, runResidence));
        run.clear();
        runElements = 0;
      }
      run.add(unit);
      runElements += size;
      runResidence = residence;
    }
    buckets.add(bucket(buckets.size(), run, layOut, runResidence));
    return buckets;
  }

  private static Bucket bucket(
      int index, List<Unit> units, Function<List<Parameter>, Segment> layOut, Residence residence) {
    Function<Boolean, Optional<Segment>> segment =
        frozen ->
            Optional.of(
                    units.stream()
                        .flatMap(unit -> unit.parameters().stream())
                        .filter(each -> each.isFrozen() == frozen)
                        .toList())
                .filter(parameters -> !parameters.isEmpty())
                .map(layOut);
    return new Bucket(
        index, List.copyOf(units), segment.apply(false), segment.apply(true), residence);
  }

  /** Between a bucket's forward and its backward, every later bucket is used twice. */
  private static void keepSoonReused(List<Bucket> buckets, BucketPolicy policy) {
    long room = policy.maxLive() - 2 * largestPooled(buckets);
    long distance = 0;
    for (int i = buckets.size() - 1; i >= 0 && distance < policy.reuseDistance(); i--) {
      Bucket bucket = buckets.get(i);
      if (bucket.isPooled() && bucket.elements() <= room) {
        buckets.set(i, bucket.in(Residence.KEPT));
        room -= bucket.elements();
      }
      distance += 2 * bucket.elements();
    }
  }

  /** How the units fell into buckets, in a sentence for people. */
  public String note() {
    int units = buckets().stream().mapToInt(bucket -> bucket.units().size()).sum();
    long resident = buckets().stream().filter(bucket -> !bucket.isPooled()).count();
    return (units == 1 ? "1 unit lies in " : units + " units lie in ")
        + (buckets().size() == 1 ? "1 bucket" : buckets().size() + " buckets")
        + ", of which "
        + (resident == 1 ? "1 stays gathered" : resident + " stay gathered")
        + (parts > 1 ? ", for the weights that " + parts + " ranks divide" : "");
  }
}
