package io.zero4j.offload;

/** The places where state can be. */
enum Tier {
  DEVICE("device memory"),
  PINNED("pinned host memory"),
  PAGEABLE("pageable host memory"),
  DISK("a swap file");

  private final String words;

  Tier(String words) {
    this.words = words;
  }

  /** Whether it reaches the device only by way of a pinned buffer. */
  boolean isStaged() {
    return this == PAGEABLE || this == DISK;
  }

  @Override
  public String toString() {
    return words;
  }
}
