package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.Key.ignored;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.FRACTION;
import static io.zero4j.config.ValueType.SIZE;
import static io.zero4j.config.ValueType.TEXT;
import static io.zero4j.config.ValueType.oneOf;
import static io.zero4j.config.ValueType.whole;
import static io.zero4j.config.ZeroKeys.ZERO;

import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.offload.OffloadSettings;
import io.zero4j.offload.OffloadSettings.Target;
import io.zero4j.offload.disk.DiskSettings;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.stream.Stream;

/** The keys of offloading, and the settings that they make. */
final class OffloadKeys {
  private static final String OPTIMIZER = ZERO + "offload_optimizer.";
  private static final String PARAM = ZERO + "offload_param.";
  private static final String GRADIENT_RATIO = OPTIMIZER + "gradient_ratio";
  private static final String TILE = ZERO + "sub_group_size";
  private static final String SELF_SIZING = "buffers size themselves";
  private static final String PIPELINED = "reads, updates and writes always overlap";
  private static final int MOST_IN_FLIGHT = 1024;

  static final KeyCondition ANY_OFFLOAD =
      new KeyCondition("with offloading", values -> isOn(values, OPTIMIZER) || isOn(values, PARAM));
  private static final KeyCondition ANY_DISK =
      new KeyCondition(
          "with offloading to nvme",
          values -> isOnDisk(values, OPTIMIZER) || isOnDisk(values, PARAM));

  private OffloadKeys() {}

  static List<Key> keys() {
    return Stream.of(optimizerKeys(), paramKeys(), sharedKeys()).flatMap(List::stream).toList();
  }

  private static List<Key> optimizerKeys() {
    KeyCondition on = on(OPTIMIZER);
    return List.of(
        device(OPTIMIZER, "Where masters, moments and, from stage 2, gradients live", "cpu_offload")
            .only(KeyCondition.SHARDING),
        folder(OPTIMIZER),
        pinning(OPTIMIZER),
        applied(
                OPTIMIZER + "ratio",
                FRACTION,
                "The share of the state that is offloaded, in whole buckets")
            .orElse("1")
            .only(on),
        applied(
                GRADIENT_RATIO,
                FRACTION,
                "The share of the offloaded state whose gradients leave the device too. By default 1, but with accumulation on a GPU the train command takes the least that fits")
            .only(on)
            .only(new KeyCondition("at stages 2 and 3", values -> values.stage() >= 2)),
        applied(
                OPTIMIZER + "host_share",
                FRACTION,
                "The share of the offloaded state that the host updates; the rest passes through the device. For pinned memory beside a GPU the default goes by the cores, up to 0.5; otherwise it is 1")
            .only(on),
        applied(
                OPTIMIZER + "cpuadam_cores_perc",
                FRACTION,
                "The share of a node's cores that its ranks divide among their host updates")
            .orElse("1")
            .only(on),
        applied(
                OPTIMIZER + "buffer_count",
                whole(0, MOST_IN_FLIGHT),
                "Tiles in flight; raised to 2")
            .orElse("4")
            .only(on),
        ignored(OPTIMIZER + "pipeline_read", FLAG, PIPELINED),
        ignored(OPTIMIZER + "pipeline_write", FLAG, PIPELINED),
        ignored(
            OPTIMIZER + "fast_init",
            FLAG,
            "new moments are never written, since they read as zero"),
        ignored(OPTIMIZER + "super_offload", FLAG, "updates always run behind the next forward"));
  }

  private static List<Key> paramKeys() {
    return List.of(
        device(PARAM, "Where weights live, but for those that stay gathered", "cpu_offload_param")
            .only(KeyCondition.STAGE_3),
        folder(PARAM),
        pinning(PARAM),
        applied(
                PARAM + "max_in_cpu",
                SIZE,
                "Elements of each rank's weights that stay in host memory")
            .orElse("1e9")
            .only(onDisk(PARAM)),
        ignored(PARAM + "buffer_count", SIZE, SELF_SIZING),
        ignored(PARAM + "buffer_size", SIZE, SELF_SIZING));
  }

  private static List<Key> sharedKeys() {
    return List.of(
        applied(
                TILE,
                SIZE,
                "The most elements in a tile, rounded up to a multiple of 2048; 0 sets no limit. No tile passes 2^23")
            .orElse("1e9")
            .only(ANY_OFFLOAD),
        ignored(ZERO + "cpu_offload_use_pin_memory", FLAG, "it does nothing in DeepSpeed either"),
        applied(
                "aio.block_size",
                ValueType.COUNT,
                "Bytes in one request, rounded up to a multiple of 4096")
            .orElse("1048576")
            .only(ANY_DISK),
        applied("aio.queue_depth", whole(1, MOST_IN_FLIGHT), "Requests in flight in each direction")
            .orElse("8")
            .only(ANY_DISK),
        applied(
                "aio.intra_op_parallelism",
                whole(1, MOST_IN_FLIGHT),
                "Multiplies the requests in flight, up to " + MOST_IN_FLIGHT)
            .orElse("1")
            .only(ANY_DISK)
            .formerly("aio.thread_count"),
        ignored("aio.single_submit", FLAG, "each request is submitted as soon as there is room"),
        ignored("aio.overlap_events", FLAG, PIPELINED),
        ignored("aio.use_gds", FLAG, "swap files are read through pinned host memory"));
  }

  private static Key device(String section, String meaning, String oldFlag) {
    return applied(section + "device", oneOf("none", "cpu", "nvme"), meaning)
        .orElse("none")
        .formerly(
            ZERO + oldFlag,
            value ->
                value.isBoolean() ? TextNode.valueOf(value.asBoolean() ? "cpu" : "none") : value);
  }

  private static Key folder(String section) {
    return applied(section + "nvme_path", TEXT, "An existing folder for swap files")
        .only(onDisk(section));
  }

  private static Key pinning(String section) {
    return applied(
            section + "pin_memory",
            FLAG,
            "Pin what is in host memory; if false, it reaches the device through a small pinned buffer")
        .orElse("true")
        .only(on(section));
  }

  private static KeyCondition on(String section) {
    return new KeyCondition(
        "where " + section + "device is cpu or nvme", values -> isOn(values, section));
  }

  private static KeyCondition onDisk(String section) {
    return new KeyCondition(
        "where " + section + "device is nvme", values -> isOnDisk(values, section));
  }

  private static boolean isOn(Values values, String section) {
    return !values.word(section + "device").equals("none");
  }

  private static boolean isOnDisk(Values values, String section) {
    return values.word(section + "device").equals("nvme");
  }

  static OffloadSettings resolve(Values values, Duration timeout) {
    Target optimizer = target(values, OPTIMIZER);
    Target weights = target(values, PARAM);
    if (weights.offloaded()) {
      // A bucket that is kept for reuse never leaves the device.
      values.fill(ZERO + "stage3_max_reuse_distance", 0L);
    }
    String share = OPTIMIZER + "host_share";
    boolean byCores = !values.has(share) && values.context().gpu() && optimizer.equals(Target.HOST);
    if (!byCores) {
      values.fill(share, 1.0);
    }
    int requests = values.count("aio.queue_depth") * values.count("aio.intra_op_parallelism");
    return new OffloadSettings(
        optimizer,
        values.number(OPTIMIZER + "ratio"),
        values.has(GRADIENT_RATIO)
            ? OptionalDouble.of(values.number(GRADIENT_RATIO))
            : OptionalDouble.empty(),
        byCores ? OptionalDouble.empty() : OptionalDouble.of(values.number(share)),
        weights,
        values.whole(PARAM + "max_in_cpu"),
        values.whole(TILE),
        values.count(OPTIMIZER + "buffer_count"),
        values.number(OPTIMIZER + "cpuadam_cores_perc"),
        new DiskSettings(
            values.whole("aio.block_size"), Math.min(requests, MOST_IN_FLIGHT), timeout));
  }

  private static Target target(Values values, String section) {
    String path = section + "nvme_path";
    if (isOnDisk(values, section) && !values.has(path)) {
      values.refuse(path, "missing; offloading to nvme needs a folder on a fast local disk");
    }
    return new Target(
        isOn(values, section),
        values.flag(section + "pin_memory"),
        values.has(path)
            ? Optional.of(values.path(path).toAbsolutePath().normalize())
            : Optional.empty());
  }
}
