package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.ValueType.ANY;
import static io.zero4j.config.ValueType.COUNT;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.PATH;
import static io.zero4j.config.ValueType.TEXT;
import static io.zero4j.config.ValueType.WHOLE;
import static io.zero4j.config.ValueType.number;
import static io.zero4j.config.ValueType.oneOf;
import static io.zero4j.config.ValueType.whole;

import io.zero4j.runtime.comm.Transfer;
import java.util.ArrayList;
import java.util.List;

/** The keys of zero4j's own sections. */
final class JobKeys {
  private static final ValueType CHANNELS = whole(1, 64);
  private static final ValueType SMS = whole(1, 1024);

  private JobKeys() {}

  static List<Key> job() {
    List<Key> keys =
        List.of(
            applied(
                "model.path",
                PATH,
                "A Hugging Face folder to start from. Give one of path, config and preset"),
            applied("model.config", PATH, "A Hugging Face config.json, for fresh weights"),
            applied("model.config.*", ANY, "The same, written inline"),
            applied(
                "model.preset",
                TEXT,
                "A named size such as gpt2-124m or llama-1b, for fresh weights"),
            applied(
                "model.dropout",
                number("a number from 0 to 0.99", x -> x >= 0 && x <= 0.99),
                "Replaces every dropout rate of config.json"),
            applied(
                "model.freeze",
                ValueType.TEXTS,
                "The parameters that are not trained, such as [\"embed_tokens\", \"layers.{0..7}\"]"),
            applied(
                "model.no_decay",
                ValueType.TEXTS,
                "The parameters without weight decay, such as [\"bias\", \"*norm\"]"),
            applied("train.steps", COUNT, "Optimizer steps in all"),
            applied("train.seed", WHOLE, "The one seed for weights, shuffling and dropout")
                .orElse("0"),
            applied("train.export", FLAG, "Write model/ at the end").orElse("true"),
            applied(
                "train.save_every", COUNT, "Steps between checkpoints. The last step is saved too"),
            applied("train.keep", COUNT, "The newest checkpoints to keep; by default all"),
            applied(
                    "train.resume",
                    new ValueType("true, false or a path", FLAG.accepts().or(PATH.accepts())),
                    "true resumes from the newest whole checkpoint in --output, if any; a path, from that one")
                .orElse("false"));
    return keys.stream()
        .map(
            key ->
                key.only(
                    key.name().equals(Recomputation.KEY)
                        ? KeyCondition.GRAPH
                        : KeyCondition.TRAINER))
        .toList();
  }

  static List<Key> runtime() {
    List<Key> keys =
        new ArrayList<>(
            List.of(
                applied("runtime.ranks", whole(1, 1 << 20), "The default for --ranks")
                    .only(KeyCondition.TRAINER),
                applied("runtime.device", oneOf("auto", "cpu", "cuda"), "The default for --device")
                    .orElse("auto")
                    .only(KeyCondition.TRAINER),
                applied(
                        "runtime.kernels",
                        oneOf("auto", "zero4j", "nd4j"),
                        "What an ND4J wrapper computes with: zero4j's ops on any device, or ND4J's on the CPU; auto takes zero4j's on a GPU, and on the CPU where they are faster")
                    .orElse("auto")
                    .only(KeyCondition.WRAPPER),
                applied(
                    "runtime.ranks_per_node",
                    COUNT,
                    "The node size for qgZ, hierarchical gathers and the traffic ledger; by default the real one"),
                applied(
                        "runtime.timeout_seconds",
                        number("a number from 0.001 to 1e7", x -> x >= 1e-3 && x <= 1e7),
                        "The longest wait for a peer")
                    .orElse("600"),
                applied(
                        "runtime.graphs",
                        FLAG,
                        "Capture the step once and replay it; auto does where it can")
                    .orElse("auto"),
                applied("runtime.trace", FLAG, "Write trace.json, which Perfetto opens")
                    .orElse("false")
                    .only(KeyCondition.TRAINER_OR_WRAPPER),
                applied("runtime.allow_tf32", FLAG, "Let fp32 GEMMs round their inputs to TF32")
                    .orElse("false")
                    .only(KeyCondition.GPU)
                    .only(
                        new KeyCondition(
                            "in fp32",
                            values ->
                                !values.flag(Precisions.FP16) && !values.flag(Precisions.BF16)))));
    collectives().forEach(key -> keys.add(key.only(KeyCondition.GPU)));
    return keys;
  }

  private static List<Key> collectives() {
    List<Key> keys =
        new ArrayList<>(
            List.of(
                applied(
                    Nccl.BUDGET,
                    SMS,
                    "The most SMs for NCCL; auto times a few budgets, and NCCL's features. By default unlimited"),
                applied(Nccl.BUDGET + ".gather", SMS, "The same for gathers alone"),
                applied(Nccl.BUDGET + ".reduce", SMS, "The same for reductions alone"),
                applied(
                    Nccl.ALGORITHM,
                    oneOf(
                        "Ring", "Tree", "CollnetChain", "CollnetDirect", "NVLS", "NVLSTree", "PAT"),
                    "NCCL_ALGO, for each collective that has this algorithm")));
    for (Transfer.Kind collective : Nccl.WITH_ALGORITHMS) {
      keys.add(
          applied(
              Nccl.ALGORITHM + "." + collective,
              Nccl.algorithms(collective),
              "The same for this collective alone"));
    }
    keys.addAll(
        List.of(
            applied("runtime.nccl.protocol", oneOf("LL", "LL128", "Simple"), "NCCL_PROTO"),
            applied(Nccl.MIN_CHANNELS, CHANNELS, "NCCL_MIN_NCHANNELS"),
            applied(Nccl.MAX_CHANNELS, CHANNELS, "NCCL_MAX_NCHANNELS"),
            applied(
                "runtime.nccl.interface",
                new ValueType(
                    "interface names such as eth0,ib or ^docker",
                    value -> value.isTextual() && value.asText().matches("\\^?=?\\w[\\w.:,-]*")),
                "NCCL_SOCKET_IFNAME")));
    keys.addAll(Nccl.FEATURE_KEYS);
    return keys;
  }
}
