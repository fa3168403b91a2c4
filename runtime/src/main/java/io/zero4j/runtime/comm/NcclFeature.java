package io.zero4j.runtime.comm;

/** A way for NCCL to take fewer SMs from compute. Each reads as its key under runtime.nccl. */
public enum NcclFeature {
  /** Prefers the algorithms that need few CTAs, which are those of NVLS. */
  CTA_EFFICIENCY("cta_policy=efficiency"),
  /** Gathers on the copy engines. It takes {@link #SYMMETRIC_MEMORY}. */
  CTA_ZERO("cta_policy=zero"),
  /** Registers buffers as windows that every rank of a node maps. */
  SYMMETRIC_MEMORY("symmetric_memory"),
  /** Sums and multicasts in the NVSwitch. */
  NVLS("nvls"),
  /** Sums in the network's switches, as SHARP does. */
  COLLNET("collnet");

  private final String key;

  NcclFeature(String key) {
    this.key = key;
  }

  @Override
  public String toString() {
    return key;
  }
}
