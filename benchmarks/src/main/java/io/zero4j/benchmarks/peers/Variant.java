package io.zero4j.benchmarks.peers;

import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** A way to run a training step in stock PyTorch. The fastest is the one to beat. */
enum Variant {
  /** FSDP2; on the CPU, no sharding. */
  EAGER,
  /** FSDP2, with each block and the loss compiled. */
  COMPILED,
  /** Compiled in the same way, under autocast and without FSDP2. */
  UNSHARDED,
  /** That, with the whole step replayed as one CUDA graph. */
  GRAPH,
  /** The same in bf16, where the others are in FP8. */
  BF16;

  /**
   * Offloading and a second rank need FSDP2, which a frozen base on one card gains nothing from.
   */
  boolean canRun(PeerJob peerJob) {
    return switch (peerJob.kind()) {
      case PLAIN, FP8 -> this != BF16;
      case LORA_FP8 -> this == UNSHARDED || this == GRAPH || this == BF16;
      case OFFLOADED, TWO_RANKS, EXPERTS -> this == EAGER || this == COMPILED;
      case LORA, DL4J -> this == UNSHARDED || this == GRAPH;
      case QLORA, PACKED -> false;
      case CPU -> this == EAGER;
    };
  }

  /** The variant whose compiled code this one runs. */
  Variant compiledAs() {
    return this == GRAPH ? UNSHARDED : this;
  }

  /** Its flags for {@code peer.py}. */
  List<String> flags(PeerJob peerJob) {
    return peerJob.inFp8() && this != BF16
        ? Stream.concat(ownFlags(peerJob).stream(), Stream.of("--fp8")).toList()
        : ownFlags(peerJob);
  }

  private List<String> ownFlags(PeerJob peerJob) {
    return switch (this) {
      case EAGER -> peerJob.onGpu() ? List.of("--shard") : List.of("--device", "cpu");
      case COMPILED -> List.of("--shard", "--compile");
      case UNSHARDED -> List.of("--compile");
      case GRAPH, BF16 -> List.of("--compile", "--graph");
    };
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
