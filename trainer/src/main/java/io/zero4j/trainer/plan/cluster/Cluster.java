package io.zero4j.trainer.plan.cluster;

import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.output.JsonText;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Equal nodes and the links between them. It is immutable, and has a value for every figure. */
public final class Cluster {
  /** The names that {@link #named} knows. */
  public static final List<String> PRESETS =
      List.of("a100", "cpu", "h100", "h100-ethernet", "h200", "l4", "rtx4090");

  private final String name;
  private final boolean gpu;
  private final Map<String, Double> values;

  Cluster(String name, boolean gpu, Map<String, Double> values) {
    this.name = name;
    this.gpu = gpu;
    this.values = Map.copyOf(values);
  }

  /**
   * A preset, or else the file of that name.
   *
   * @throws BadInputException with every faulty line of the file
   */
  public static Cluster named(String presetOrFile) {
    return ClusterFile.read(presetOrFile);
  }

  /** The preset for a kind of device. */
  public static Cluster standard(boolean gpu) {
    return named(gpu ? "h100" : "cpu");
  }

  public String name() {
    return name;
  }

  public boolean isGpu() {
    return gpu;
  }

  /** In bytes, seconds and operations. */
  public double get(Figure figure) {
    return Objects.requireNonNull(values.get(figure.key()));
  }

  /** A link's figure, or the one that {@code kind} has of its own. */
  public double get(Figure figure, Transfer.Kind kind) {
    return values.getOrDefault(figure.key(kind), get(figure));
  }

  public Cluster with(Figure figure, double value) {
    return with(figure.key(), value);
  }

  /** Gives one kind of collective its own figure for a link. */
  public Cluster with(Figure figure, Transfer.Kind kind, double value) {
    return with(figure.key(kind), value);
  }

  private Cluster with(String key, double value) {
    Map<String, Double> changed = new HashMap<>(values);
    changed.put(key, value);
    return new Cluster(name, gpu, changed);
  }

  /** How many of a job's ranks share a node: the most that fit and give all nodes as many. */
  public int ranksPerNode(int ranks) {
    int size = Math.min(ranks, (int) get(Figure.DEVICES_PER_NODE));
    while (ranks % size != 0) {
      size--;
    }
    return size;
  }

  /** The device memory that the context and the libraries take, beside a job's own. */
  public long fixedBytes(int ranks) {
    return Math.round(get(Figure.RESERVED) + (gpu && ranks > 1 ? get(Figure.NCCL_RESERVED) : 0));
  }

  /**
   * What NVLS takes on each device for a communicator: a buffer for every member in the node. A
   * small SM budget makes it less.
   */
  public long nvlsBytes(Group members, int ranksPerNode) {
    int inNode = members.size() / members.nodes(ranksPerNode);
    return gpu && inNode > 1 ? Math.round(get(Figure.NVLS_PER_PEER) * inNode) : 0;
  }

  /** A rank's share of its node's cores. The figures of a CPU rank are those of one core. */
  public double coresPerRank(int ranks) {
    return gpu ? get(Figure.HOST_CORES) / ranksPerNode(ranks) : 1;
  }

  /** The text of a file that names no preset. */
  public String json() {
    Map<String, Object> keys = new LinkedHashMap<>();
    keys.put(ClusterFile.KIND, gpu ? "cuda" : "cpu");
    Figure.measures()
        .forEach(
            (key, measure) -> {
              Double value = values.get(key);
              if (value != null) {
                keys.put(key, measure.spell(value));
              }
            });
    return JsonText.nested(keys);
  }

  Map<String, Double> values() {
    return values;
  }
}
