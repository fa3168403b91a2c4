package io.zero4j.trainer.plan.cluster;

import io.zero4j.runtime.comm.Transfer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A figure of a cluster file. {@code docs/planning.md} says what each means. */
public enum Figure {
  DEVICES_PER_NODE("devices_per_node", Measure.COUNT),
  MEMORY("device.memory", Measure.SIZE),
  RESERVED("device.reserved", Measure.SIZE),
  MULTIPROCESSORS("device.multiprocessors", Measure.COUNT),
  COMPUTE_CAPABILITY("device.compute_capability", Measure.FACTOR),
  FP32_SLOWDOWN("device.fp32_slowdown", Measure.FACTOR),
  OP_OVERHEAD("device.op_overhead", Measure.TIME),
  MATRIX("device.matrix", Measure.ARITHMETIC),
  ATTENTION("device.attention", Measure.ARITHMETIC),
  ELEMENTWISE("device.elementwise", Measure.BANDWIDTH),
  UPDATE("device.update", Measure.BANDWIDTH),
  HOST_MEMORY("host.memory", Measure.SIZE),
  HOST_CORES("host.cores", Measure.COUNT),
  LAUNCH("host.launch", Measure.TIME),
  REPLAY("host.replay", Measure.TIME),
  HOST_UPDATE("host.update", Measure.BANDWIDTH),
  NCCL_RESERVED("nccl.reserved", Measure.SIZE),
  NVLS_PER_PEER("nccl.nvls_per_peer", Measure.SIZE),
  BANDWIDTH_PER_SM("nccl.bandwidth_per_sm", Measure.BANDWIDTH),
  INSIDE_BANDWIDTH("inside_node.bandwidth", Measure.BANDWIDTH),
  INSIDE_LATENCY("inside_node.latency", Measure.TIME),
  BETWEEN_BANDWIDTH("between_nodes.bandwidth", Measure.BANDWIDTH),
  BETWEEN_LATENCY("between_nodes.latency", Measure.TIME),
  OVERSUBSCRIPTION("between_nodes.oversubscription", Measure.FACTOR),
  PCIE_BANDWIDTH("pcie.bandwidth", Measure.BANDWIDTH),
  PCIE_LATENCY("pcie.latency", Measure.TIME),
  DISK_READ("disk.read", Measure.BANDWIDTH),
  DISK_WRITE("disk.write", Measure.BANDWIDTH),
  DISK_LATENCY("disk.latency", Measure.TIME);

  /** The figures that each kind of collective may have its own of. */
  static final List<Figure> OF_LINKS =
      List.of(INSIDE_BANDWIDTH, INSIDE_LATENCY, BETWEEN_BANDWIDTH, BETWEEN_LATENCY);

  /** The figures that a file without a preset may leave out, with what they then are. */
  static final Map<Figure, Double> OPTIONAL =
      Map.of(COMPUTE_CAPABILITY, 9.0, HOST_CORES, 16.0, NVLS_PER_PEER, 0.0);

  private final String key;
  private final Measure measure;

  Figure(String key, Measure measure) {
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
  static Map<String, Measure> measures() {
    Map<String, Measure> measures = new LinkedHashMap<>();
    Arrays.stream(values()).forEach(figure -> measures.put(figure.key, figure.measure));
    for (Transfer.Kind kind : Transfer.Kind.values()) {
      OF_LINKS.forEach(figure -> measures.put(figure.key(kind), figure.measure));
    }
    return measures;
  }
}
