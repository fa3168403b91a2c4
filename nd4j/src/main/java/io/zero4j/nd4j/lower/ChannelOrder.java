package io.zero4j.nd4j.lower;

/** How a value's axes stand to those of the array that DL4J would hold. */
enum ChannelOrder {
  /** As in DL4J. */
  SAME,
  /** DL4J's axis 1 is the last: [T, C] for NCW, and [H, W, C] for NCHW. */
  CHANNELS_MOVED,
  /** [T, C], where DL4J has a row for each time step of each sample. */
  TIME_IN_ROWS
}
