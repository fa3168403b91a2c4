package io.zero4j.trainer.plan.cluster;

import io.zero4j.runtime.comm.Transfer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A figure of a cluster file. {@code docs/planning.md} says what each means. */
public enum Figure {
  DEVICES_PER_NODE("devices_per_node", UnitOfMeasure.COUNT),
  MEMORY("device.memory", UnitOfMeasure.SIZE),
  RESERVED("device.reserved", UnitOfMeasure.SIZE),
  MULTIPROCESSORS("device.multiprocessors", UnitOfMeasure.COUNT),
  COMPUTE_CAPABILITY("device.compute_capability", UnitOfMeasure.FACTOR),
  FP32_SLOWDOWN("device.fp32_slowdown", UnitOfMeasure.FACTOR),
  OP_OVERHEAD("device.op_overhead", UnitOfMeasure.TIME),
  MATRIX("device.matrix", UnitOfMeasure.ARITHMETIC),
  ATTENTION("device.attention", UnitOfMeasure.ARITHMETIC),
  ELEMENTWISE("device.elementwise", UnitOfMeasure.BANDWIDTH),
  UPDATE("device.update", UnitOfMeasure.BANDWIDTH),
  HOST_MEMORY("host.memory", UnitOfMeasure.SIZE),
  HOST_CORES("host.cores", UnitOfMeasure.COUNT),
  LAUNCH("host.launch", UnitOfMeasure.TIME),
  REPLAY("host.replay", UnitOfMeasure.TIME),
  HOST_UPDATE("host.update", UnitOfMeasure.BANDWIDTH),
  NCCL_RESERVED("nccl.reserved", UnitOfMeasure.SIZE),
  NVLS_PER_PEER("nccl.nvls_per_peer", UnitOfMeasure.SIZE),
  BANDWIDTH_PER_SM("nccl.bandwidth_per_sm", UnitOfMeasure.BANDWIDTH),
  INSIDE_BANDWIDTH("inside_node.bandwidth", UnitOfMeasure.BANDWIDTH),
  INSIDE_LATENCY("inside_node.latency", UnitOfMeasure.TIME),
  BETWEEN_BANDWIDTH("between_nodes.bandwidth", UnitOfMeasure.BANDWIDTH),
  BETWEEN_LATENCY("between_nodes.latency", UnitOfMeasure.TIME),
  OVERSUBSCRIPTION("between_nodes.oversubscription", UnitOfMeasure.FACTOR),
  PCIE_BANDWIDTH("pcie.bandwidth", UnitOfMeasure.BANDWIDTH),
  PCIE_LATENCY("pcie.latency", UnitOfMeasure.TIME),
  DISK_READ("disk.read", UnitOfMeasure.BANDWIDTH),
  DISK_WRITE("disk.write", UnitOfMeasure.BANDWIDTH),
  DISK_LATENCY("disk.latency", UnitOfMeasure.TIME);

  /** The figures that each kind of collective may have its own of. */
  static final List<Figure> OF_LINKS =
      List.of(INSIDE_BANDWIDTH, INSIDE_LATENCY, BETWEEN_BANDWIDTH, BETWEEN_LATENCY);

  /** The figures that a file without a preset may leave out, with what they then are. */
  static final Map<Figure, Double> OPTIONAL =
      Map.of(COMPUTE_CAPABILITY, 9.0, HOST_CORES, 16.0, NVLS_PER_PEER, 0.0);

  private final String key;
  private final UnitOfMeasure measure;

  Figure(String key, UnitOfMeasure measure) {
    this.key = key;
    this.measure = measure;
  }

  public String key() {
    return key;
  }

  /** A link's key for one kind of collective, as in {@code inside_node.all_gather.latency}. */
  String key(Transfer.Kind kind) {
    return key.replace(".", "." + kind + ".");
  }

  /** Every key of a file that holds an amount. */
  static Map<String, UnitOfMeasure> measures() {
    Map<String, UnitOfMeasure> measures = new LinkedHashMap<>();
    Arrays.stream(values()).forEach(figure -> measures.put(figure.key, figure.measure));
    for (Transfer.Kind kind : Transfer.Kind.values()) {
      OF_LINKS.forEach(figure -> measures.put(figure.key(kind), figure.measure));
    }
    return measures;
  }
}
