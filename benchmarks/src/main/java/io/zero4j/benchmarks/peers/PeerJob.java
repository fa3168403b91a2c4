package io.zero4j.benchmarks.peers;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * One row of the comparison.
 *
 * @param model the job's {@code model} section
 * @param batch on each rank
 * @param timedSteps more where a step is short, and few where it is long and even
 */
record PeerJob(
    String name, Map<String, ?> model, int batch, int length, int timedSteps, Kind kind) {
  /** How the model is trained. */
  enum Kind {
    PLAIN,
    /** Optimizer state and weights are in host memory. */
    OFFLOADED,
    /**
     * Two NCCL ranks on one card. Both sides keep weights gathered from forward to backward, so
     * they send the same bytes.
     */
    TWO_RANKS,
    /** Adapters on all linear layers, beside PEFT. It runs only where it is named. */
    LORA,
    /** Those over a base in 4 bits, beside our own over bf16. It runs only where it is named. */
    QLORA,
    /** {@link ShortRecords} in packed rows, beside padded ones. It runs only where it is named. */
    PACKED,
    /** A mixture of experts, beside FSDP2. It runs only where it is named. */
    EXPERTS,
    /** The blocks' linear layers in FP8, on both sides. It runs only where it is named. */
    FP8,
    /** {@link #LORA} over a base in FP8, beside PEFT both in FP8 and in bf16. */
    LORA_FP8,
    /** A DL4J network, through the wrappers. It runs only where it is named. */
    DL4J,
    /** fp32, against unsharded eager PyTorch. */
    CPU
  }

  private static final int LORA_RANK = 16;
  private static final Map<String, ?> LLAMA_8B_LORA =
      Map.of("preset", "llama-8b", "lora", Map.of("r", LORA_RANK, "lora_alpha", 2 * LORA_RANK));

  static final List<PeerJob> ALL =
      List.of(
          ofPreset("1.5b", "gpt2-1.5b", 8, 15, Kind.PLAIN),
          ofPreset("124m-b32", "gpt2-124m", 32, 20, Kind.PLAIN),
          ofPreset("124m-b1", "gpt2-124m", 1, 50, Kind.PLAIN),
          ofPreset("llama", "llama-1b", 8, 15, Kind.PLAIN),
          ofPreset("offloaded", "gpt2-1.5b", 8, 4, Kind.OFFLOADED),
          ofPreset("two-ranks", "gpt2-124m", 8, 15, Kind.TWO_RANKS),
          new PeerJob("llama-8b", LLAMA_8B_LORA, 2, 2048, 10, Kind.LORA),
          new PeerJob("llama-8b-nf4", LLAMA_8B_LORA, 2, 2048, 10, Kind.QLORA),
          ofPreset("fp8-1b", "llama-1b", 8, 15, Kind.FP8),
          new PeerJob("fp8-3b", Map.of("preset", "llama-3b"), 2, 2048, 10, Kind.FP8),
          new PeerJob("fp8-8b", LLAMA_8B_LORA, 2, 2048, 10, Kind.LORA_FP8),
          ofPreset("packed", "llama-1b", 8, 15, Kind.PACKED),
          new PeerJob("experts", Map.of("preset", "qwen3-moe-3b"), 2, 2048, 10, Kind.EXPERTS),
          new PeerJob("resnet50", Map.of(), 128, 1, 100, Kind.DL4J),
          new PeerJob("mlp", Map.of(), 4096, 1, 30, Kind.DL4J),
          new PeerJob("lstm", Map.of(), 128, 256, 50, Kind.DL4J),
          new PeerJob(
              "cpu",
              Map.of(
                  "dropout",
                  0,
                  "config",
                  Map.of(
                      "model_type",
                      "gpt2",
                      "vocab_size",
                      256,
                      "n_positions",
                      256,
                      "n_embd",
                      384,
                      "n_layer",
                      6,
                      "n_head",
                      6)),
              4,
              256,
              15,
              Kind.CPU));

  private static PeerJob ofPreset(String name, String preset, int batch, int steps, Kind kind) {
    return new PeerJob(name, Map.of("preset", preset), batch, 1024, steps, kind);
  }

  boolean onGpu() {
    return kind != Kind.CPU;
  }

  boolean runsByDefault() {
    return kind == Kind.PLAIN || kind == Kind.OFFLOADED || kind == Kind.TWO_RANKS;
  }

  /** The setting of ours that the row measures, against the same job without it. */
  Optional<String> feature() {
    return switch (kind) {
      case QLORA -> Optional.of("model.quantize=nf4");
      case PACKED -> Optional.of("data.pack=true");
      default -> Optional.empty();
    };
  }

  boolean inFp8() {
    return kind == Kind.FP8 || kind == Kind.LORA_FP8;
  }

  int ranks() {
    return kind == Kind.TWO_RANKS ? 2 : 1;
  }

  PeerJob withTimedSteps(int steps) {
    return new PeerJob(name, model, batch, length, steps, kind);
  }

  /** Our side, as the contents of a job file. */
  Map<String, Object> job(int warmUpSteps) {
    int steps = warmUpSteps + timedSteps;
    Map<String, Object> job =
        new HashMap<>(
            Map.of(
                "model",
                model,
                "data",
                kind == Kind.PACKED
                    ? ShortRecords.section(length)
                    : Map.of("format", "random", "sequence_length", length),
                "train",
                kind == Kind.PACKED
                    ? Map.of("steps", steps, "export", false, "sample_tokens", 0)
                    : Map.of("steps", steps, "export", false),
                "runtime",
                Map.of("ranks", ranks(), "device", onGpu() ? "cuda" : "cpu"),
                "train_micro_batch_size_per_gpu",
                batch,
                "bf16",
                Map.of("enabled", onGpu()),
                "zero_optimization",
                kind == Kind.OFFLOADED
                    ? Map.of(
                        "stage",
                        3,
                        "offload_optimizer",
                        Map.of("device", "cpu", "buffer_count", 8),
                        "offload_param",
                        Map.of("device", "cpu"))
                    : Map.of("stage", 3),
                "optimizer",
                Map.of("type", "AdamW", "params", Map.of("lr", 1e-4, "weight_decay", 0.1)),
                "gradient_clipping",
                1.0));
    if (inFp8()) {
      job.put("fp8", Map.of("enabled", true));
    }
    return job;
  }

  /** Its sizes, for {@code peer.py}. */
  List<String> peerArguments() {
    List<String> words =
        new ArrayList<>(
            List.of("--batch", "" + batch, "--length", "" + length, "--steps", "" + timedSteps));
    if (kind == Kind.LORA || kind == Kind.LORA_FP8) {
      words.addAll(List.of("--lora", "" + LORA_RANK));
    }
    return words;
  }
}
