package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.Key.ignored;
import static io.zero4j.config.Key.unsupported;
import static io.zero4j.config.ValueType.ANY;
import static io.zero4j.config.ValueType.COUNT;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.NAMES;
import static io.zero4j.config.ValueType.TEXT;

import java.util.ArrayList;
import java.util.List;

/** DeepSpeed's keys for logging, and for what lies outside ZeRO. */
final class OtherKeys {
  private static final String NO_MONITOR =
      "it would contact a service; tensorboard and csv_monitor write files";

  private static final ValueType NAME =
      new ValueType(
          "a path, which may be empty",
          value -> value.isTextual() && !value.asText().contains("\0"),
          TEXT.schema());

  private OtherKeys() {}

  static List<Key> logging() {
    KeyCondition logger = KeyCondition.on("comms_logger.enabled");
    List<Key> keys =
        new ArrayList<>(
            List.of(
                applied("steps_per_print", COUNT, "Steps between lines of progress")
                    .only(KeyCondition.TRAINER),
                applied(
                        "wall_clock_breakdown",
                        FLAG,
                        "Time forward, backward and the end of the step")
                    .orElse("false"),
                applied(
                        "comms_logger.enabled",
                        FLAG,
                        "Report count, bytes, time and bandwidth for each collective")
                    .orElse("false"),
                applied("comms_logger.verbose", FLAG, "Also log each call")
                    .orElse("false")
                    .only(logger),
                applied("comms_logger.prof_all", FLAG, "Report every kind of collective")
                    .orElse("true")
                    .only(logger),
                applied(
                        "comms_logger.prof_ops",
                        NAMES,
                        "The kinds to report: all_gather, reduce_scatter, all_reduce, broadcast")
                    .orElse("[]")
                    .only(logger)
                    .only(
                        new KeyCondition(
                            "with prof_all false",
                            values -> !values.flag("comms_logger.prof_all"))),
                ignored("comms_logger.debug", FLAG, "it names Python callers"),
                ignored("memory_breakdown", FLAG, "summary.json always has the memory by category"),
                ignored("dump_state", FLAG, "the check command prints the settings")));
    for (String monitor : List.of("tensorboard", "csv_monitor")) {
      KeyCondition on = KeyCondition.on(monitor + ".enabled");
      keys.add(
          applied(monitor + ".enabled", FLAG, "Write each step's figures under DeepSpeed's tags")
              .orElse("false")
              .only(KeyCondition.TRAINER));
      keys.add(
          applied(
                  monitor + ".output_path",
                  NAME,
                  "The folder; by default " + monitor + "/ in the run's")
              .only(KeyCondition.TRAINER)
              .only(on));
      keys.add(
          applied(monitor + ".job_name", NAME, "The folder within it")
              .orElse("DeepSpeedJobName")
              .only(KeyCondition.TRAINER)
              .only(on));
    }
    keys.add(ignored("wandb.*", ANY, NO_MONITOR));
    keys.add(ignored("comet.*", ANY, NO_MONITOR));
    keys.add(ignored("flops_profiler.*", ANY, "it profiles PyTorch modules; see runtime.trace"));
    return keys;
  }

  static List<Key> rest() {
    List<Key> keys =
        new ArrayList<>(
            List.of(
                ignored("$schema", TEXT, "it is for editors"),
                ignored("checkpoint.*", ANY, "it tunes DeepSpeed's checkpoints"),
                ignored("compile.*", ANY, "it tunes PyTorch's compiler; see runtime.graphs"),
                ignored("graph_harvesting", FLAG, "runtime.graphs captures the whole step"),
                ignored("dataloader_drop_last", FLAG, "every batch is full"),
                ignored("sparse_gradients", FLAG, "gradients are always dense"),
                unsupported("sparse_attention.*", ANY, "sparse attention")));
    keys.addAll(feature("amp", "Apex mixed precision"));
    keys.addAll(TrainingKeys.autocast());
    keys.addAll(feature("compression_training", "compression"));
    keys.addAll(feature("quantize_training", "quantized training"));
    keys.addAll(feature("curriculum_learning", "curriculum learning"));
    keys.addAll(feature("data_efficiency", "data sampling and routing"));
    keys.addAll(feature("progressive_layer_drop", "dropping layers"));
    keys.addAll(feature("elasticity", "elastic batch sizing"));
    return keys;
  }

  /** A section that an {@code enabled} at any depth switches on. */
  private static List<Key> feature(String section, String feature) {
    return List.of(
        unsupported(section + ".*enabled", FLAG, feature),
        ignored(section + ".*", ANY, "it tunes " + feature + ", which is not supported"));
  }
}
